"""`--max-cost`."""

from msgspec.structs import replace

from trialtop.analysis.holds import Hold, cost_cap_reached
from trialtop.core import units
from trialtop.jobs.launch_files import Spec, Status
from trialtop.launch.guards.shape import IDLE_SECONDS, Guard, Ruling, View
from trialtop.launch.guards.spending import Spending

HURRIED_SECONDS = 0.25  # near the cap, since an agent in a container spends without calling
BLIND_SECONDS = 120.0
BY_KEY = ("cost", "Some trials do not tell their cost, so the cap counts all that the key spends.")


class CostCap(Guard):
    name = "the cost cap"

    def __init__(self, spec: Spec, status: Status) -> None:
        self._spending = Spending(spec.spent_before, status.key_offset)

    def look(self, view: View) -> Ruling:
        spending, cap = self._spending, view.guards.max_cost
        spending.count(view.jobs, capped=cap is not None, near_cap=self._next_look(view) == HURRIED_SECONDS)
        return Ruling(
            spending.hold,
            cancel=cost_cap_reached(cap, spending.spent, by_key=spending.from_key),
            news=(BY_KEY,) if spending.from_key else (),
            next_look=self._next_look(view),
        )

    def blind(self, view: View, seconds: float) -> Ruling:
        if view.guards.max_cost is None:
            return Ruling()
        reason = f"the cost cap could not see what is spent for {units.duration(BLIND_SECONDS)}"
        hold = Hold("cost", "the cost cap cannot see what is spent: turn --max-cost off to go on")
        return Ruling(hold, cancel=reason if seconds >= BLIND_SECONDS else "")

    def stored_in(self, status: Status) -> Status:
        spending = self._spending
        return replace(status, spent=spending.spent, spent_from_key=spending.from_key, key_offset=spending.key_offset)

    def _next_look(self, view: View) -> float:
        if (cap := view.guards.max_cost) is None:
            return IDLE_SECONDS
        left = self._spending.seconds_to(cap, view.elapsed)
        return 2 * HURRIED_SECONDS if left is None else min(max(left / 20, HURRIED_SECONDS), IDLE_SECONDS)

"""From a request to a running job: the checks, the question, the start."""

from msgspec.structs import replace

from trialtop.actions.plan import Outcome
from trialtop.actions.remembered import remember
from trialtop.actions.start import Commands, StartPlan, plan_start
from trialtop.core.launch import RunRequest
from trialtop.core.text import safe
from trialtop.ui.lines import Line, wrap
from trialtop.ui.screens.page import Page
from trialtop.ui.screens.question import ask
from trialtop.ui.views.findings import finding_lines
from trialtop.ui.views.header import guard_words

SAMPLE_TASKS = 3


def review(page: Page, request: RunRequest) -> None:
    app = page.app

    def check() -> tuple[StartPlan, str]:
        plan = plan_start(request, app.settings)
        return plan, plan.projection()

    def show(checked: tuple[StartPlan, str]) -> None:
        plan, projection = checked

        def start() -> Outcome:
            outcome = plan.apply()
            # A new run knows no parent, so it must not start out with tasks that were chosen from one.
            if not any(parent.selection for parent in request.parents.values()):
                remember(last_run=replace(request, sample=None, values_from=outcome.started[0], parents={}))
            return outcome

        def lines(width: int) -> list[Line]:
            guards = " · ".join(filter(None, guard_words(request.guards, request.guards.min_free_disk)))
            found = finding_lines(plan.findings, width) or wrap("✓ Every check passed.", width, "ok")
            head = [*wrap(guards, width, "strong"), *wrap(projection, width)]
            return [*head, [], *found, [], *command_lines(plan.commands, width)]

        def go_on(queued: bool) -> None:
            if queued:
                review(page, replace(request, queue=True))
            elif page.is_active:
                ask(app, replace(plan, apply=start), app.show_outcome, lines)

        if page.is_active:
            ask(app, offer, go_on) if (offer := plan.offer_of_queue()) else go_on(queued=False)

    app.tell("Checking this machine and the arguments…")
    page.fetch(check, show)


def command_lines(commands: Commands, width: int) -> list[Line]:
    lines = [line for command in commands.lines for line in wrap(safe(command), width, "command", "$ ")]
    return lines + [line for note in commands.notes for line in wrap(safe(note), width, "muted")]

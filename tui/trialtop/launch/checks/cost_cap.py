"""Can anything enforce the cost cap?"""

from trialtop.core.run_spec import HarborArgs
from trialtop.launch.checks.findings import Findings, blocker, note, problem
from trialtop.launch.guards.spending import FREE_AGENTS, calls_outside, may_use_key

TELLING_AGENTS = ("terminus", "terminus-1", "terminus-2", "mini-swe-agent", "opencode")  # with each call
LATE_AGENTS = ("claude-code", "codex", "gemini-cli")  # as a trial ends


def check_cap(args: HarborArgs, cap: float | None) -> Findings:
    if cap is None or args.agent in FREE_AGENTS:
        return
    if calls_outside(args):
        yield problem(
            "cost cap",
            f"The host of {args.get('-m')} may not tell what a call costs, and OpenRouter's key does not see it. "
            "Then its first trials run uncapped, and the rest are held.",
            "bound it with --max-time too, or set a limit at that host",
        )
        return
    if args.agent in TELLING_AGENTS:
        return
    unknown = f"{args.agent} may not tell its cost while it runs"
    fix = "use an openrouter/ model and export OPENROUTER_API_KEY"
    if may_use_key(args):
        yield note("cost cap", f"{unknown}; then the cap counts all that the key spends.")
    elif args.agent in LATE_AGENTS:
        yield problem("cost cap", f"{args.agent} tells its cost only as each trial ends.", fix)
    else:
        yield blocker("cost cap", f"{unknown}, and no key's usage can stand in.", f"{fix}, or leave out --max-cost")

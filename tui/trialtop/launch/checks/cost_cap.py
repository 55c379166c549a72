"""Can anything enforce the cost cap?"""

from trialtop.agents import profile_of
from trialtop.agents.profile import TellsCost
from trialtop.core.run_spec import AgentSpec, RunSpec
from trialtop.launch.checks.findings import Findings, blocker, note, problem
from trialtop.providers.openrouter import api_key


def check_cap(spec: RunSpec, cap: float | None) -> Findings:
    for agent in spec.agents if cap is not None else ():
        yield from _check_agent(agent, by_key=spec.may_use_openrouter and bool(api_key()))


def _check_agent(agent: AgentSpec, *, by_key: bool) -> Findings:
    tells = profile_of(agent.loads).tells_cost
    if tells is TellsCost.FREE:
        return
    if agent.calls_outside:
        yield problem(
            "cost cap",
            f"The provider of {agent.model_name or agent.loads} may not tell what a call costs, and OpenRouter's key "
            "does not see it. Then its first trials run uncapped, and the rest are held.",
            "bound it with --max-time too, or set a limit at that provider",
        )
        return
    if tells is TellsCost.EACH_CALL:
        return
    unknown = f"{agent.loads} may not tell its cost while it runs"
    fix = "use an openrouter/ model and export OPENROUTER_API_KEY"
    if by_key:
        yield note("cost cap", f"{unknown}; then the cap counts all that the key spends.")
    elif tells is TellsCost.AT_END:
        yield problem("cost cap", f"{agent.loads} tells its cost only as each trial ends.", fix)
    else:
        yield blocker("cost cap", f"{unknown}, and no key's usage can stand in.", f"{fix}, or leave out --max-cost")

"""The OpenRouter key: is it valid, and has it the credit or the free requests?"""

import os
from collections.abc import Generator, Mapping

from trialtop.core.launch import Finding
from trialtop.core.provider import Account, is_free
from trialtop.core.run_spec import HarborArgs
from trialtop.core.units import money, plural
from trialtop.harbor.job_config import planned_trials
from trialtop.launch.checks.findings import Findings, note, ok, problem
from trialtop.launch.grid import OPENROUTER
from trialtop.providers.openrouter import BadKey, api_key, read_account

EXPORT_KEY = "read -rs OPENROUTER_API_KEY && export OPENROUTER_API_KEY"
BUY_CREDIT = "Add credit at https://openrouter.ai/settings/credits"
RAISE_LIMIT = "Raise the key's limit at https://openrouter.ai/settings/keys"
USUAL_REQUESTS = 20  # of a trial, where no step budget says
LOW_CREDIT = 1.0
_OWN_VARIABLES = ("OPENROUTER_API_KEY", "OPENROUTER_API_BASE")


def has_own_route(args: HarborArgs) -> bool:
    """Whether the arguments say where the calls go, so that the model's name alone does not."""
    flags = ("--base-url", "--api-key-name", "--sm", "--skip-model-parsing-and-provider-mapping")
    return args.has(*flags) or not args.pairs("--ak").keys().isdisjoint(("api_base", "llm_backend", "llm_kwargs"))


def openrouter_models(args: HarborArgs) -> list[str]:
    return [model for model in args.all("-m") if model.startswith(OPENROUTER)] if args.has("-a") else []


def check_key() -> Findings:
    if account := (yield from _read_account(sure_to_fail=bool(api_key()))):
        yield from _check_credit(account, None, sure_to_fail=False)
        yield from _check_free_requests(account, None, sure_to_fail=False)


def check_key_for(arms: list[HarborArgs], variables: Mapping[str, str], cap: float | None) -> Findings:
    arms = [arm for arm in arms if openrouter_models(arm)]
    if not arms:
        return
    given = {name: value for name, value in arms[0].pairs("--ae").items() if value != f"${{{name}}}"}
    if has_own_route(arms[0]) or any({**variables, **given}.get(n) != os.environ.get(n) for n in _OWN_VARIABLES):
        yield note("key", "Not checked: Harbor gets its key or its URL from an argument or a file.")
        return
    built_in = ":" not in arms[0].agent  # a custom agent may have a key of its own
    if not (account := (yield from _read_account(sure_to_fail=built_in))):
        return
    if any(not is_free(model) for arm in arms for model in openrouter_models(arm)):
        yield from _check_credit(account, cap, sure_to_fail=built_in)
    if free := [arm for arm in arms if any(map(is_free, openrouter_models(arm)))]:
        budget = free[0].pairs("--ak").get("max_turns")
        each = min(budget, USUAL_REQUESTS) if isinstance(budget, int) else USUAL_REQUESTS
        trials = planned_trials(free[0])
        yield from _check_free_requests(account, (trials and trials * len(free), each), sure_to_fail=built_in)


def _read_account(*, sure_to_fail: bool) -> Generator[Finding, None, Account | None]:
    """Says whether the key is valid, and returns its account if it is."""
    try:
        account = read_account() if api_key() else None
    except BadKey:
        account = None
    if account is None:
        fault = "OpenRouter refuses the key in {}." if api_key() else "{} is not set. OpenRouter's models need it."
        yield problem("key", fault.format("OPENROUTER_API_KEY"), EXPORT_KEY, sure_to_fail=sure_to_fail)
        return None
    facts = [
        account.limit_left is not None and f"{money(account.limit_left)} left of its limit",
        account.credits is not None and f"{money(account.credits)} of credit",
        account.free_requests_left is not None and f"{plural(account.free_requests_left, 'free request')} left today",
    ]
    yield ok("key", ", ".join(["The key is valid", *(fact for fact in facts if fact)]))
    return account


def _check_credit(account: Account, cap: float | None, *, sure_to_fail: bool) -> Findings:
    purses = (("The key's limit", account.limit_left, RAISE_LIMIT), ("The account", account.credits, BUY_CREDIT))
    for purse, left, fix in purses:
        if left is not None and left <= 0:
            yield problem("credit", f"{purse} has no credit left for paid models.", fix, sure_to_fail=sure_to_fail)
        elif left is not None and left < (cap or LOW_CREDIT):
            against = f", less than the cap of {money(cap)}" if cap else ""
            yield problem("credit", f"{purse} has only {money(left)} left{against}.", fix)


def _check_free_requests(account: Account, need: tuple[int | None, int] | None, *, sure_to_fail: bool) -> Findings:
    left, allowance = account.free_requests_left, account.free_requests_limit
    if left is None:
        return
    fix = f"{BUY_CREDIT}: $10, once, allows 1,000 a day" if allowance and allowance < 1000 else "Use a paid model"
    if left <= 0:
        message = "No free requests are left today. They come back at 00:00 UTC."
        yield problem("credit", message, fix, sure_to_fail=sure_to_fail)
    elif need:
        trials, each = need
        # A dataset of unknown size has more tasks than the small allowance covers.
        if left < (trials or 10) * each:
            message = (
                f"{plural(left, 'free request')} left today would cover about {left // max(each, 1)} of "
                f"{trials or 'the'} trials, at {each} requests each."
            )
            yield problem("credit", message, fix)

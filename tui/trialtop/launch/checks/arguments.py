"""Mistakes that Harbor's arguments show by themselves."""

import os
import re
import shlex
from collections.abc import Mapping

from trialtop.core.launch import Plan
from trialtop.core.run_spec import HarborArgs
from trialtop.core.text import MASK
from trialtop.harbor.job_config import with_config
from trialtop.harbor.secrets import hide_secrets
from trialtop.launch.checks.findings import Findings, blocker, note, problem

NEEDS_MODEL = ("terminus-2", "mini-swe-agent", "codex", "gemini-cli", "opencode")
STEP_BUDGETS = ("max_turns", "max_episodes", "episodes")


def check_arguments(typed: HarborArgs, variables: Mapping[str, str]) -> Findings:
    args = with_config(typed)
    if typed.has("-m") and not typed.has("-a"):
        instead = "the config file's model" if args.has("-a") else "the oracle's solutions"
        yield blocker(
            "agent", f"Harbor ignores -m without -a, and runs {instead}.", f"-a {args.get('-a') or 'terminus-2'}"
        )
    if args.agent in NEEDS_MODEL and not args.has("-m"):
        yield blocker("model", f"{args.agent} needs a model.", "-m openrouter/AUTHOR/MODEL")
    if name := args.unpinned_dataset:
        message = f"{name} has no pinned version, so a later run may get other tasks. See `harbor dataset list`."
        yield problem("dataset", message, f"{'-d' if args.has('-d') else '-t'} {name.partition('@')[0]}@VERSION")
    if (multiplier := args.get("--timeout-multiplier")) and not args.has("--agent-timeout-multiplier"):
        message = "--timeout-multiplier also scales the build and the verifier, and a small one can kill them."
        yield problem("timeouts", message, f"--agent-timeout-multiplier {multiplier}")
    if (env_file := args.get("--env-file")) and not os.path.exists(env_file):
        yield blocker("variables", f"The --env-file {env_file} does not exist.", f"ls -l {shlex.quote(env_file)}")
    yield from _check_secrets(args, variables)


def _check_secrets(args: HarborArgs, variables: Mapping[str, str]) -> Findings:
    for flag, value, words in args.options:
        name = re.match(r"(\w+)=", value or "")
        fix = f"--ae '{name[1]}=${{{name[1]}}}'" if name and flag == "--ae" else "--ae 'NAME=${NAME}'"
        if any(MASK in word or "****" in word for word in words):
            yield blocker("secret", f"{shlex.join(words)} holds a mask where a secret was.", fix)
        elif (hidden := hide_secrets(words)) != words:
            message = f"{shlex.join(hidden)} holds a secret, which `ps` shows and Harbor may save in the job's folder."
            yield problem("secret", f"{message} Export it as a variable.", fix)
        read = re.fullmatch(r"\w+=\$\{(\w+)\}", value or "")
        if flag in ("--ae", "--ve") and read and read[1] not in variables:
            yield blocker("variables", f"{flag} reads {read[1]}, which is not set.", f"export {read[1]}=…")


def check_names(plan: Plan) -> Findings:
    for job in plan.jobs:
        if os.path.lexists(job.path):
            message = f"The job {job.path} exists, and Harbor would resume it."
            yield blocker(
                "job", message, f"Choose another --job-name, or: trialtop resume {shlex.quote(str(job.path))}"
            )


def check_grid(plan: Plan, args: HarborArgs) -> Findings:
    for job in plan.jobs:
        for _, source in job.copy_env:
            if not os.environ.get(source):
                yield blocker("key", f"The host {job.pin} needs its key in {source}.", f"export {source}=…")
    if (plan.request.providers or plan.request.reasoning) and ":" in args.agent:
        message = f"{args.agent} is pinned only if it hands its llm_call_kwargs option on to LiteLLM."
        yield note("grid", message, "trialtop ledger JOB")
    if len(plan.jobs) > 1:
        if args.pairs("--ak").keys().isdisjoint(STEP_BUDGETS):
            message = "The arms have no equal step budget, so a faster host gets more turns in the same time."
            yield problem("grid", message, "--ak max_turns=40")
        if not plan.request.reasoning:
            yield problem("grid", "Hosts disagree on whether reasoning is on by default.", "--reasoning on")

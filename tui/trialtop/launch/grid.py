"""One model on several serving hosts: a job for each, which differ only in where their calls go."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trialtop.core.errors import BadInput
from trialtop.core.launch import PlannedJob, RunRequest
from trialtop.core.run_spec import HarborArgs, as_table, pair_text
from trialtop.core.settings import ModelHost
from trialtop.core.settings_file import nearest

OPENROUTER = "openrouter/"
AUTO = "auto"  # OpenRouter's own routing
PINNABLE_AGENTS = ("terminus-2", "terminus-1", "terminus")
CALL_KWARGS = "llm_call_kwargs"
_ROUTING = ("only", "order", "allow_fallbacks")
# OpenRouter's, and the one that Harbor offers to an OpenAI-compatible host that it has no key for.
AMBIENT_KEYS = ("OPENROUTER_API_KEY", "OR_API_KEY", "ANTHROPIC_API_KEY")
HOST_KEY = "OPENAI_API_KEY"


def plan_grid(request: RunRequest, args: HarborArgs, path: Path, hosts: dict[str, ModelHost]) -> list[PlannedJob]:
    """The jobs, each named after `path` and its host. `--reasoning` alone is a grid of one job with no pin."""
    _require_pinnable(request, args)
    model = args.all("-m")[0]
    if not request.providers:
        if not model.startswith(OPENROUTER):
            raise BadInput(f"--reasoning needs an {OPENROUTER} model, or a host from the settings in --providers.")
        routed = _with_body(args, _with_reasoning(_own_body(args), request.reasoning))
        return [PlannedJob(path, routed.words, reasoning=request.reasoning)]

    pins = {name: _pin(name) for name in request.providers}
    host_models = {_pin(name): own_name for name, own_name in request.host_models}
    for pin in host_models.keys() - pins.values():
        raise BadInput(f"--host-model names {pin}, which is not in --providers.{nearest(pin, pins.values())}")
    if hosts.keys() & pins:
        _require_separate_keys(args)
    keys = {host.key_variable for host in hosts.values()}

    jobs: list[PlannedJob] = []
    for name in request.providers:
        pin = pins[name]
        own_name = host_models.get(pin)
        if host := hosts.get(name):
            own_name = own_name or model.removeprefix(OPENROUTER).removesuffix(":free")
            arm = _outside_arm(args, host, own_name, request.reasoning)
            copied: tuple[tuple[str, str], ...] = ((HOST_KEY, host.key_variable),)
            unset = (keys | set(AMBIENT_KEYS)) - {HOST_KEY}
        else:
            arm = _openrouter_arm(args, pin, own_name or model, request.reasoning)
            copied, unset = (), keys
        arm = _without_variables(arm, unset | {variable for variable, _ in copied})
        folder = path.with_name(f"{path.name}-{re.sub(r'[/:]', '-', pin)}")
        if any(job.path == folder for job in jobs):
            raise BadInput(f"--providers names {pin} twice. Give each host once, under a name of its own.")
        jobs.append(PlannedJob(folder, arm.words, pin, request.reasoning, copied, tuple(sorted(unset))))
    return jobs


def host_model_pairs(texts: Iterable[str]) -> tuple[tuple[str, str], ...]:
    pairs = tuple((host, model) for host, _, model in (text.partition("=") for text in texts))
    if not all(host and model for host, model in pairs):
        raise BadInput("A host's model (--host-model) is written HOST=MODEL, such as doubleword=Qwen/Qwen3-Coder.")
    return pairs


def _pin(name: str) -> str:
    pin = name.removeprefix(OPENROUTER)
    if not re.fullmatch(r"\w[\w./:-]*", pin):
        raise BadInput(f"{name!r} is not a host. Write its tag, such as deepinfra/fp8, or its name in the settings.")
    return pin


def _require_pinnable(request: RunRequest, args: HarborArgs) -> None:
    flag = "--providers" if request.providers else "--reasoning"
    if not args.get("-a") or len(args.all("-m")) != 1:
        raise BadInput(f"{flag} needs an agent and one model among Harbor's arguments: -a terminus-2 -m MODEL.")
    if args.agent not in PINNABLE_AGENTS and (":" not in args.agent or args.agent.startswith("acp:")):
        raise BadInput(
            f"{args.agent} cannot be pinned with {flag}: only an agent that calls the model from Harbor's own "
            "process can, not from inside its sandbox. Use -a terminus-2."
        )


def _require_separate_keys(args: HarborArgs) -> None:
    options = args.pairs("--ak")
    own_key = any("api_key" in as_table(options.get(name)) for name in ("llm_kwargs", CALL_KWARGS))
    if own_key or "api_base" in options or args.has("--env-file", "--base-url", "--api-key-name"):
        raise BadInput(
            "--env-file, --base-url, --api-key-name, api_base and api_key would reach every host of the grid. "
            "Leave them out, and export each host's key."
        )


def _openrouter_arm(args: HarborArgs, pin: str, model: str, reasoning: str | None) -> HarborArgs:
    body = _with_reasoning(_own_body(args), reasoning)
    provider = {name: value for name, value in as_table(body.pop("provider", None)).items() if name not in _ROUTING}
    if pin != AUTO:
        provider |= {"only": [pin], "allow_fallbacks": False}
    routed = args.set("-m", OPENROUTER + model.removeprefix(OPENROUTER))
    return _with_body(routed, body | ({"provider": provider} if provider else {}))


def _outside_arm(args: HarborArgs, host: ModelHost, model: str, reasoning: str | None) -> HarborArgs:
    body = {name: value for name, value in _own_body(args).items() if name != "provider"}
    body = _merged(body, host.extra_body)
    if reasoning:
        body = _merged(body, host.reasoning_on if reasoning == "on" else host.reasoning_off)
    # OpenAI's client would retry failed calls unseen, which hides them from the ledger and flatters this host.
    unretried = args.plus("--ak", pair_text(CALL_KWARGS, {"max_retries": 0} | _call_kwargs(args)))
    return _with_body(unretried.set("-m", f"openai/{model}").plus("--ak", f"api_base={host.base_url}"), body)


def _with_reasoning(body: dict[str, Any], reasoning: str | None) -> dict[str, Any]:
    if reasoning == "on":
        effort = {name: value for name, value in as_table(body.get("reasoning")).items() if value != "none"}
        return body | {"reasoning": effort | {"enabled": True}}
    return body | {"reasoning": {"effort": "none"}} if reasoning else body


def _call_kwargs(args: HarborArgs) -> dict[str, Any]:
    kwargs = args.pairs("--ak").get(CALL_KWARGS) or {}
    if not isinstance(kwargs, dict) or not isinstance(kwargs.get("extra_body", {}), dict):
        raise BadInput(f"--ak {CALL_KWARGS} and its extra_body must be JSON objects. Put the value in single quotes.")
    return kwargs


def _own_body(args: HarborArgs) -> dict[str, Any]:
    return as_table(_call_kwargs(args).get("extra_body"))


def _with_body(args: HarborArgs, body: dict[str, Any]) -> HarborArgs:
    """Harbor keeps only the last `--ak` of a name, so ours takes in the user's."""
    kwargs = {name: value for name, value in _call_kwargs(args).items() if name != "extra_body"}
    if body:
        kwargs["extra_body"] = body
    others = [pair for pair in args.all("--ak") if pair.partition("=")[0].strip() != CALL_KWARGS]
    return args.set("--ak", *others, *([pair_text(CALL_KWARGS, kwargs)] if kwargs else []))


def _without_variables(args: HarborArgs, names: set[str]) -> HarborArgs:
    """Drops each `--ae` that sets or reads another arm's key."""
    for pair in args.all("--ve"):
        for name in names.intersection(re.findall(r"\$\{(\w+)", pair)):
            raise BadInput(f"--ve reads {name}, which stays in its own arm. Export the verifier's key by another name.")
    kept = (option for option in args.options if option.flag != "--ae" or _names_in(option.value).isdisjoint(names))
    return HarborArgs(tuple(kept))


def _names_in(pair: str | None) -> set[str]:
    return set(re.findall(r"(?:^|\$\{)(\w+)", pair or ""))


def _merged(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """One level deep, as far as hosts nest their options."""
    nested = {name: as_table(base.get(name)) | value for name, value in top.items() if isinstance(value, dict)}
    return base | top | nested

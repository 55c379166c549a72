"""The arguments of `harbor run`: the one parser of them, and the form that stands for them."""

import json
import re
import shlex
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from trialtop.core.errors import BadInput

_SPELLINGS = """
    -a --agent --agent-import-path | -c --config | -d --dataset | -e --env --environment-import-path
    | -i --include-task-name | -k --n-attempts | -l --n-tasks | -m --model | -n --n-concurrent | -o --jobs-dir
    | -p --path | -r --max-retries | -t --task | -x --exclude-task-name | -y --yes | -h --help
    | --ae --agent-env | --ak --agent-kwarg | --ek --environment-kwarg | --pk --plugin-kwarg | --ve --verifier-env
"""
_CANONICAL = {flag: group.split()[0] for group in _SPELLINGS.split("|") for flag in group.split()}
_CLUSTER = re.compile(r"-([qyh]{1,3})([A-Za-z].*)")  # switches, then one more option: -qyn2
_OPTION = re.compile(r"(--[A-Za-z][\w-]*)(?:=(.*))?|(-[A-Za-z])(.+)?", re.DOTALL)
_PYTHON_WORDS = {"True": True, "False": False, "None": None}
_TIMEOUT_PHASES = ("agent-", "verifier-", "agent-setup-", "environment-build-")


class Option(NamedTuple):
    flag: str  # in one spelling; "" for a word that belongs to no option
    value: str | None
    words: tuple[str, ...]  # as typed


class HarborArgs(Struct, frozen=True):
    """Methods take a flag in any of its spellings. What is not changed stays as it was typed."""

    options: tuple[Option, ...] = ()

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(word for option in self.options for word in option.words)

    def has(self, *flags: str) -> bool:
        return self.without(*flags) != self

    def all(self, flag: str) -> list[str]:
        flag = _CANONICAL.get(flag, flag)
        return [option.value for option in self.options if option.flag == flag and option.value is not None]

    def get(self, flag: str) -> str | None:
        return next(reversed(self.all(flag)), None)

    def number(self, flag: str) -> int | None:
        value = self.get(flag) or ""
        return int(value) if re.fullmatch(r"[0-9]{1,9}", value) else None

    def pairs(self, flag: str) -> dict[str, Any]:
        """The KEY=VALUE options of one flag, with values read as Harbor reads those of `--ak`."""
        parts = (pair.partition("=") for pair in self.all(flag))
        return {key.strip(): _literal(value.strip()) for key, _, value in parts}

    def without(self, *flags: str) -> "HarborArgs":
        gone = {_CANONICAL.get(flag, flag) for flag in flags}
        return HarborArgs(tuple(option for option in self.options if option.flag not in gone))

    def plus(self, flag: str, *values: str) -> "HarborArgs":
        added = (Option(_CANONICAL.get(flag, flag), value, (flag, value)) for value in values)
        return HarborArgs((*self.options, *added))

    def set(self, flag: str, *values: str) -> "HarborArgs":
        return self.without(flag).plus(flag, *values)

    @property
    def agent(self) -> str:
        return self.get("-a") or "oracle"

    @property
    def dataset(self) -> str | None:
        return self.get("-p") or self.get("-d") or self.get("-t")

    @property
    def local_path(self) -> str | None:
        return None if self.has("--repo", "--task-git-url") else self.get("-p")

    @property
    def unpinned_dataset(self) -> str | None:
        name = self.get("-d") or self.get("-t")
        return name if name and name.partition("@")[2] in ("", "latest", "head") else None

    @property
    def sandbox(self) -> str:
        return self.get("-e") or "docker"

    @property
    def local_docker(self) -> bool:
        return self.sandbox == "docker"

    @property
    def concurrency(self) -> int:
        return self.number("-n") or 4

    @property
    def attempts(self) -> int:
        return self.number("-k") or 1


def parse_args(words: Iterable[str]) -> HarborArgs:
    """`harbor run` takes nothing but options, so a plain word after one is its value. Never raises."""
    options: list[Option] = []
    for word in (part for typed in words for part in _unclustered(typed)):
        if found := _OPTION.fullmatch(word):
            flag, value = (found[1], found[2]) if found[1] else (found[3], found[4])
            options.append(Option(_CANONICAL.get(flag, flag), value, (word,)))
        elif options and options[-1].value is None:
            options[-1] = Option(options[-1].flag, word, (*options[-1].words, word))
        else:
            options.append(Option("", word, (word,)))
    return HarborArgs(tuple(options))


def _unclustered(word: str) -> list[str]:
    found = _CLUSTER.fullmatch(word)
    return [f"-{part}" for part in (*found[1], found[2])] if found else [word]


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return _PYTHON_WORDS.get(text, text)


def pair_text(key: str, value: Any) -> str:
    """The KEY=VALUE that `pairs` reads back as this value."""
    plain = isinstance(value, str) and _literal(value) == value
    return f"{key}={value if plain else json.dumps(value, separators=(',', ':'), default=str)}"


def args_of_config(config: Any) -> tuple[str, ...]:
    """The arguments that say what a job config says of its first dataset and agent. Odd parts are left out."""
    config = as_table(config)
    dataset, task, agent = (as_table(_items(config.get(key), 1)[0]) for key in ("datasets", "tasks", "agents"))
    sandbox = as_table(config.get("environment"))
    agent_name = agent.get("import_path") or agent.get("name")
    models = [as_table(entry).get("model_name") for entry in _items(config.get("agents"))]
    values: dict[str, list[Any]] = {
        "-p": [dataset.get("path") or (None if dataset else task.get("path"))],
        "-d": [_versioned(dataset)],
        "-t": [None if dataset else _versioned(task)],
        "--repo": [dataset.get("repo")],
        "--task-git-url": [None if dataset else task.get("git_url")],
        "--task-git-commit": [None if dataset else task.get("git_commit_id")],
        "--registry-path": [dataset.get("registry_path")],
        "--registry-url": [dataset.get("registry_url")],
        "-i": _items(dataset.get("task_names")),
        "-x": _items(dataset.get("exclude_task_names")),
        "-l": [dataset.get("n_tasks")],
        "-a": [agent_name],
        "-m": list(dict.fromkeys(model for model in models if isinstance(model, str))),
        "--ak": [pair_text(*pair) for pair in as_table(agent.get("kwargs")).items()],
        "--ae": [f"{name}={value}" for name, value in as_table(agent.get("env")).items()],
        "-k": [_unless(config.get("n_attempts"), 1)],
        "-n": [config.get("n_concurrent_trials")],
        "-e": [sandbox.get("import_path") or _unless(sandbox.get("type"), "docker")],
        "--ek": [pair_text(*pair) for pair in as_table(sandbox.get("kwargs")).items()],
        "--override-memory-mb": [sandbox.get("override_memory_mb")],
        "--verifier": [as_table(config.get("verifier")).get("import_path")],
        "--timeout-multiplier": [_unless(config.get("timeout_multiplier"), 1)],
    }
    for phase in _TIMEOUT_PHASES:
        values[f"--{phase}timeout-multiplier"] = [config.get(f"{phase.replace('-', '_')}timeout_multiplier")]
    given = ((flag, value) for flag in values for value in values[flag] if isinstance(value, str | int | float))
    return tuple(word for flag, value in given for word in (flag, str(value)))


def as_table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _items(value: Any, at_least: int = 0) -> list[Any]:
    return value if isinstance(value, list) and value else [None] * at_least


def _unless(value: Any, default: Any) -> Any:
    return None if value == default else value


def _versioned(source: dict[str, Any]) -> Any:
    name, version = source.get("name"), source.get("version") or source.get("ref")
    return f"{name}@{version}" if name and version else name


class RunForm(Struct, frozen=True):
    dataset: str = ""  # a name, or a local path
    agent: str = ""
    model: str = ""
    tasks: str = ""  # names or globs, with commas or spaces between them
    count: str = ""
    attempts: str = ""
    concurrency: str = ""
    extra: str = ""


NUMBER_FLAGS = {"count": "-l", "attempts": "-k", "concurrency": "-n"}
_LABELS = {"count": "Task count", "attempts": "Attempts", "concurrency": "At once"}
_PATH_STARTS = ("/", ".", "~")


def form_of(args: Iterable[str]) -> RunForm:
    """Leaves out the job's name, since a run made from a form is a new job."""
    parsed = parse_args(args)
    path, name = parsed.local_path, parsed.get("-d")
    source = "-p" if path else "-d"
    return RunForm(
        dataset=(path if path.startswith(_PATH_STARTS) else f"./{path}") if path else name or "",
        agent=parsed.get("-a") or "",
        model=", ".join(parsed.all("-m")),
        tasks=", ".join(parsed.all("-i")),
        extra=shlex.join(parsed.without(source, "-a", "-m", "-i", "--job-name", *NUMBER_FLAGS.values()).words),
        **{field: parsed.get(flag) or "" for field, flag in NUMBER_FLAGS.items()},
    )


def args_of(form: RunForm) -> tuple[str, ...]:
    """A dataset is a path if it starts like one. `plan_run` also takes a name that is a folder as a path."""
    args = HarborArgs()
    if dataset := form.dataset.strip():
        args = args.plus("-p" if dataset.startswith(_PATH_STARTS) else "-d", dataset)
    if agent := form.agent.strip():
        args = args.plus("-a", agent)
    args = args.plus("-m", *form.model.replace(",", " ").split()).plus("-i", *form.tasks.replace(",", " ").split())
    for field, flag in NUMBER_FLAGS.items():
        if text := getattr(form, field).strip():
            args = args.plus(flag, text)
            if not args.number(flag):
                raise BadInput(f"{_LABELS[field]}: {text!r} is not a whole number of 1 or more.")
    try:
        return (*args.words, *shlex.split(form.extra))
    except ValueError as error:
        raise BadInput(f"More args: {str(error).lower()}.") from None

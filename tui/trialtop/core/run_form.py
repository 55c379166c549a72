"""The fields of the new-run form, to and from Harbor's arguments."""

import shlex
from collections.abc import Iterable

from msgspec import Struct

from trialtop.core.errors import BadInput
from trialtop.core.harbor_args import HarborArgs, parse_args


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

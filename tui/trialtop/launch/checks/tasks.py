"""Are there tasks to run? Harbor drops a filter that matches nothing in silence, if another one matches."""

import os
import shlex
from difflib import get_close_matches
from pathlib import Path

from trialtop.core.files import names_in
from trialtop.core.run_spec import HarborArgs
from trialtop.core.settings_file import nearest
from trialtop.harbor.install import dataset_tasks
from trialtop.harbor.job_config import chosen_tasks, is_one_task, local_tasks, matching
from trialtop.launch.checks.findings import Findings, blocker, note, problem


def check_local(args: HarborArgs) -> Findings:
    if not (path := args.local_path):
        return
    if not os.path.exists(path):
        near = nearest(Path(path).name, names_in(str(Path(path).parent)))
        yield blocker("tasks", f"{path} does not exist.{near}", "find . -name task.toml")
    elif not (names := list(local_tasks(args))):
        fix = f"find {shlex.quote(path)} -name task.toml"
        yield blocker("tasks", f"{path} holds no task: no task.toml is in it or one folder down.", fix)
    elif not is_one_task(args):
        yield from _check_filters(args, names)


def check_published(harbor: Path, args: HarborArgs) -> Findings:
    if args.local_path or is_one_task(args) or not args.has("-i", "-x"):
        return
    if names := dataset_tasks(harbor, args):
        yield from _check_filters(args, names)
    else:
        yield note("tasks", "Not checked: the task filter, since Harbor could not list the dataset.")


def _check_filters(args: HarborArgs, names: list[str]) -> Findings:
    nothing_left = not chosen_tasks(args, names)
    by_bare_name = {name.rpartition("/")[2]: name for name in names}
    for flag in ("-i", "-x"):
        patterns = set(args.all(flag))
        for pattern in args.all(flag):
            # The plan puts `*/name` beside a bare name, and the two count as one.
            widens = pattern.startswith("*/") and pattern[2:] in patterns
            if not widens and not matching(names, list(patterns & {pattern, f"*/{pattern}"})):
                near = get_close_matches(pattern.rpartition("/")[2], by_bare_name, 1)
                message = f"{flag} {pattern} matches none of the {len(names):,} tasks."
                fix = f"{flag} {shlex.quote(by_bare_name[near[0]] if near else names[0])}"
                yield problem("tasks", message, fix, sure_to_fail=nothing_left and flag == "-i")
    if nothing_left and matching(names, args.all("-i") or ["*"]):
        yield blocker("tasks", "-x leaves no task to run.", f"Leave out -x {shlex.join(args.all('-x'))}")

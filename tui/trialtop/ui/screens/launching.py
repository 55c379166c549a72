"""From a request to a running job: the checks, the question, the start."""

from msgspec.structs import replace

from trialtop.actions.projection import projection
from trialtop.actions.remembered import remember
from trialtop.core.launch import Finding, Plan, RunRequest, Severity
from trialtop.core.run_spec import parse_args
from trialtop.core.text import safe
from trialtop.harbor.job_config import planned_trials, with_config
from trialtop.launch.checks import check_plan
from trialtop.launch.plan import command_line, plan_run
from trialtop.launch.start import start
from trialtop.ui.lines import Line, wrap
from trialtop.ui.screens.page import Page
from trialtop.ui.screens.question import Question
from trialtop.ui.views.findings import finding_lines
from trialtop.ui.views.header import guard_words

SAMPLE_TASKS = 3


def review(page: Page, request: RunRequest) -> None:
    app = page.app
    plan = plan_run(request, app.settings)

    def ask(checked: tuple[list[Finding], str]) -> None:
        if not page.is_active:
            return
        findings = [finding for finding in checked[0] if finding.severity is not Severity.OK]

        def lines(width: int) -> list[Line]:
            guards = " · ".join(filter(None, guard_words(request.guards, request.guards.min_free_disk)))
            found = finding_lines(findings, width) or wrap("✓ Every check passed.", width, "ok")
            return [*wrap(guards, width, "strong"), *wrap(checked[1], width), [], *found, [], *plan_lines(plan, width)]

        what = "sample" if request.sample else "run" if len(plan.jobs) == 1 else f"grid of {len(plan.jobs)} jobs"
        if any(finding.severity is Severity.BLOCKER for finding in findings):
            title, yes = f"This {what} is sure to fail", "start all the same"
        else:
            title, yes = f"Start this {what}?", "start"
        app.open(Question(title, lines, (yes, go), ("go back", lambda: None)))

    def go() -> None:
        remember(last_run=replace(request, sample=None))
        app.act(lambda: start(plan), lambda paths: app.show_job(paths[0]))

    app.tell("Checking this machine and the arguments…")
    page.fetch(lambda: (check_plan(plan, app.settings), _projected(plan)), ask)


def plan_lines(plan: Plan, width: int) -> list[Line]:
    commands = [line for job in plan.jobs for line in wrap(safe(command_line(plan, job)), width, "command", "$ ")]
    return commands + [line for note in plan.notes for line in wrap(safe(note), width, "muted")]


def _projected(plan: Plan) -> str:
    args = with_config(parse_args(plan.jobs[0].args))
    trials = planned_trials(args)
    jobs_dir = plan.jobs[0].path.parent
    return projection(
        args.agent,
        args.get("-m"),
        args.dataset,
        trials and trials * len(plan.jobs),
        args.concurrency * len(plan.jobs),
        jobs_dir,
    )

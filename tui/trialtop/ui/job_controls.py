"""The keys that act on a job. Each asks where it must, then calls what the matching command calls."""

from collections.abc import Callable, Mapping
from pathlib import Path

from trialtop.actions import control
from trialtop.actions.cancel import cancel, force_stop, may_have_orphans, require_no_container
from trialtop.actions.resume import ResumePlan, plan_resume, resume
from trialtop.core import units
from trialtop.core.errors import Refusal
from trialtop.core.guard_fields import guard_texts
from trialtop.core.job import Job, JobState
from trialtop.core.launch import Guards
from trialtop.core.trial import State
from trialtop.jobs.liveness import liveness
from trialtop.ui.base import BaseApp
from trialtop.ui.screens.consent import consent_question
from trialtop.ui.screens.job_page import JobPage, job_page
from trialtop.ui.screens.question import Question


class JobControls:
    def __init__(self, app: BaseApp) -> None:
        self._app = app

    @property
    def _page(self) -> JobPage:
        return job_page(self._app)

    def do_cancel(self) -> None:
        job = self._page.chosen_job()

        def force() -> str:
            return require_no_container(force_stop(job.path)).description

        if job.state is JobState.DEAD and may_have_orphans(job.path):
            text = "The job is dead, but an agent in one of its containers may still be spending. Logs are saved first."
            self._ask(f"Remove any containers that {job.name} left?", text, "remove them", force)
            return
        self._live_job()
        if job.state is JobState.CANCELLING:
            text = (
                "Harbor is still stopping its trials. A forced stop kills it, and removes this job's containers and "
                "networks. Trials that have no result yet will be lost; finished ones are kept."
            )
            self._ask(f"Force {job.name} to stop?", text, "force it", force)
            return
        arms = len(job.launch.jobs) if job.launch else 1
        what = f"all {arms} jobs of this grid" if arms > 1 else job.name
        text = (
            f"Running trials stop and count as cancelled, which can take a minute. Finished trials are kept, "
            f"and {self._app.hint('resume')} runs the rest later."
        )
        self._ask(f"Cancel {what}?", text, "cancel it", lambda: cancel(job.path))

    def do_pause(self) -> None:
        job = self._live_job()
        change = control.go_on if job.state is JobState.PAUSED else control.pause
        self._app.act(lambda: change(job.path))

    def do_fewer(self) -> None:
        self._change_limit(-1)

    def do_more(self) -> None:
        self._change_limit(1)

    def do_guards(self) -> None:
        from trialtop.ui.screens.guards import GuardsForm

        job = self._page.chosen_job()
        if job.state is JobState.FINISHED:
            raise Refusal(f"{job.name} has finished, so there is nothing to guard.")
        if job.state.live:
            control.live_launch(job.path, "A guard")

        def take(guards: Guards) -> None:
            if job.state.live:
                self._app.act(lambda: control.set_guards(job.path, guards))
            else:
                self._run_the_rest(job.path, "Resume", guard_texts(guards))

        self._app.open(GuardsForm(job, job.launch.guards if job.launch else self._app.settings.guards, take))

    def do_resume(self) -> None:
        job = self._page.chosen_job()
        if job.state.live and job.launch and job.launch.asking:
            self._app.open(consent_question(self._app, job, job.launch.asking))
        elif job.state is JobState.PAUSED:
            self._app.act(lambda: control.go_on(job.path))
        else:
            self._run_the_rest(job.path, "Resume")

    def do_retry(self) -> None:
        self._run_the_rest(self._page.chosen_job().path, "Retry")

    def do_stop_trial(self) -> None:
        job, trial = self._page.chosen_job(), self._page.trial
        if trial is None or trial.state is not State.RUNNING or not (folder := trial.folder):
            raise Refusal("Choose a running trial to stop.")
        text = "The other trials go on."
        if trial.agent_started:
            text += " This one counts as failed, so that stopping the hopeless ones cannot raise the score."
        self._ask(f"Stop {trial.name}?", text, "stop it", lambda: control.stop_trial(job.path, folder))

    def _change_limit(self, change: int) -> None:
        job = self._live_job()
        if not job.concurrency:
            raise Refusal("Harbor has not yet said how many trials it runs at once.")
        launch = liveness(job.path).launch  # the snapshot can be a second old, and keys come faster than that
        limit = max(1, min(job.concurrency, ((launch and launch.limit) or job.concurrency) + change))
        control.set_limit(job.path, limit)
        self._app.changed(f"{units.plural(limit, 'trial')} at once, of the {job.concurrency} that it was started with.")

    def _run_the_rest(self, path: Path, verb: str, guards: Mapping[str, str] = {}) -> None:
        def ask(plan: ResumePlan) -> None:
            def start() -> None:
                self._app.act(lambda: resume(plan), lambda _: self._app.show_job(path))

            self._app.open(Question(f"{verb} {path.name}?", plan.description, (verb.lower(), start)))

        self._page.fetch(lambda: plan_resume(path, self._app.settings, retry=verb == "Retry", guard_texts=guards), ask)

    def _live_job(self) -> Job:
        job = self._page.chosen_job()
        if not job.state.live:
            raise Refusal(f"{job.name} is not running: it is {job.state}.")
        return job

    def _ask(self, title: str, text: str, yes: str, work: Callable[[], object]) -> None:
        self._app.open(Question(title, text, (yes, lambda: self._app.act(work))))

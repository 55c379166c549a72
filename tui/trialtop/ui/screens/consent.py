"""Harbor's question, whether tasks may have some of the user's variables."""

from trialtop.actions import control
from trialtop.core.job import Job
from trialtop.ui.base import BaseApp
from trialtop.ui.screens.question import Question


def consent_question(app: BaseApp, job: Job, variables: tuple[str, ...]) -> Question:
    text = f"The tasks of {job.name} ask for these variables of yours, and can read their values:\n\n"
    return Question(
        "Hand host variables to the tasks?",
        text + "\n".join(variables),
        ("hand them over", lambda: app.act(lambda: control.answer(job.path, True))),
        ("refuse, which ends the job", lambda: app.act(lambda: control.answer(job.path, False))),
    )

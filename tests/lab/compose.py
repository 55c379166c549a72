"""Docker objects with the names and labels that Compose gives them, made without Compose."""

from tests.lab.tasks import IMAGE


def start_project(engine, project, *options, image=IMAGE, command=("sleep", "infinity")):
    label = f"--label=com.docker.compose.project={project}"
    engine.docker("network", "create", label, f"{project}_default")
    name = f"{project}-main-1"
    engine.docker("run", "-d", "--name", name, label, f"--network={project}_default", *options, image, *command)
    return name

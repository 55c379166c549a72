"""Lab tasks. Each asks for 42 in a file, and its name tells the scripted model how to behave."""

import json

IMAGE = "lab/base:2"
MINI_IMAGE = "lab/mini:2"  # with mini-swe-agent installed
CLI_IMAGE = "lab/cli:2"  # with claude-code, codex, opencode and gemini-cli

ANSWER = "echo 42 >/app/answer.txt"
HOSTILE = "[/bold] [@click=app.quit]x[/] \x1b]0;title\x07 \x1b]52;c;aGk=\x07 \x1b[2J 日本語 🚀"
COMMANDS = {
    "fast": [ANSWER],
    "solve": ["ls -la /app", "cat /etc/os-release", ANSWER],
    "block": ["ls /app", ANSWER],  # the second reply waits for Provider.release
    "hoard": ["ls /app", f"cat /bin/bash /bin/bash >/app/copy && {ANSWER}"],  # waits too, then needs disk
    "steady": [*(f"echo {n}" for n in range(14)), ANSWER],
    "long": [*(f"seq {n} {n + 30}" for n in range(40)), ANSWER],
    "delegate": ["ls /app", ANSWER],  # an agent that has subagents starts one in place of the first
    "overclaim": ["ls /app", "echo 41 >/app/answer.txt"],
    "hog": [f"head -c 300M /dev/zero | tail >/dev/null && {ANSWER}"],  # holds 300 MiB; give it less
    "loop": ["python solve.py"] * 10_000,
    "hostile": [r"printf '[/red] \033]0;title\007 \033[2J \377\n'", ANSWER],
}


def commands(behaviour):
    """A `late_` error comes in the midst of steady work."""
    return COMMANDS["steady" if behaviour.startswith("late_") else behaviour]


def write_tasks(folder, *specs, timeout=240, image=IMAGE, memory_mb=None, ordered=False):
    """Write "solve:2" as the tasks solve-1 and solve-2. Harbor starts them by name, or as given if `ordered`."""
    memory = f"memory_mb = {memory_mb}\n" if memory_mb else ""
    for place, spec in enumerate(specs):
        behaviour, _, count = spec.partition(":")
        for number in range(1, int(count or 1) + 1):
            name = f"{place}-{behaviour}-{number}" if ordered else f"{behaviour}-{number}"
            files = {
                "task.toml": f'version = "1.0"\n[agent]\ntimeout_sec = {timeout}\n[verifier]\ntimeout_sec = 60\n'
                f"[environment]\ndocker_image = {json.dumps(image.format(task=name))}\n{memory}",
                "instruction.md": f"Write 42 to /app/answer.txt. (task={name})\n",
                "environment/Dockerfile": f"FROM {image.format(task=name)}\n",
                "solution/solve.sh": f"#!/bin/sh\n{ANSWER}\n",
                "tests/test.sh": "#!/bin/sh\nif grep -qx 42 /app/answer.txt; then echo 1; else echo 0; fi"
                " >/logs/verifier/reward.txt\n",
            }
            for file, text in files.items():
                path = folder / name / file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
                path.chmod(0o755 if file.endswith(".sh") else 0o644)
    return folder

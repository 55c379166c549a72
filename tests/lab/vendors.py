"""A stand-in for Anthropic, OpenAI and Google: a scripted model for claude-code, codex, opencode and gemini-cli."""

import json
import re
import time
from contextlib import suppress
from urllib.parse import urlsplit

from tests.lab import server
from tests.lab.provider import TASK, Provider, Request
from tests.lab.tasks import HOSTILE, commands
from tests.lab.vendor_formats import VENDORS

SUBAGENT = " (subagent)"  # follows the task's name in a subagent's instruction
SUBAGENT_COMMANDS = [f"seq {n}" for n in range(1, 6)]
SUBAGENT_TOOLS = {"Agent": "general-purpose", "Task": "general-purpose", "task": "general"}  # with the type to ask for
SHELL_TOOLS = ("Bash", "bash", "run_shell_command")


class Vendors(Provider):
    def __init__(self):
        super().__init__(_Handler)

    def answer(self, path, key, body):
        """The status, and an error's payload, a reply's events, or None for garbage."""
        vendor = next((each for each in VENDORS.values() if path.endswith(each.call_path)), None)
        if not vendor:
            return 404, {}
        call = _read_call(path, key, body)
        self.requests.append(call)
        error = self._fault("chat") or ("badkey" if key != vendor.key else self._think(call, vendor.errors))
        if error:
            call.status, payload = (200, None) if error == "garbage" else vendor.errors[error]
            return call.status, payload
        model = call.body["model"]
        tool = _tool_call(call, _offered_tools(body))
        text = HOSTILE if call.behaviour == "hostile" else f"Turn {call.turn + 1}." if tool else "All done."
        call.cost, call.status = 0 if model.endswith(":free") else vendor.call_cost, 200
        return 200, vendor.events(str(time.time_ns()), model, text, tool)


def _read_call(path, key, body):
    history = json.dumps(body.get("messages") or body.get("input") or body["contents"])
    found = TASK.search(history)
    return Request(
        "chat",
        key,
        {"model": body.get("model") or re.search(r"models/(.+):", path)[1]},
        task=found and found[1],
        turn=len(re.findall(r'"type": "(?:tool_use|function_call)"|"functionCall"', history)),
        subagent=bool(found) and history.startswith(SUBAGENT, found.end()),
        aside=not _offered_tools(body),
    )


def _offered_tools(body):
    return re.findall(r'"name": "(\w+)"', json.dumps(body.get("tools") or body.get("input")))


def _tool_call(call, offered):
    """The script's next step, in the tools that the agent offers. None ends its work."""
    script = SUBAGENT_COMMANDS if call.subagent else commands(call.behaviour)
    if call.aside or call.turn >= len(script):
        return None
    if (call.behaviour, call.turn, call.subagent) == ("delegate", 0, False):
        for name in SUBAGENT_TOOLS.keys() & offered:
            errand = {"description": "Count", "prompt": f"Count. (task={call.task}){SUBAGENT}"}
            return {"name": name, "args": errand | {"subagent_type": SUBAGENT_TOOLS[name]}}
    if "exec_command" in offered:
        return {"name": "exec_command", "args": {"cmd": script[call.turn]}}
    name = next(name for name in SHELL_TOOLS if name in offered)
    return {"name": name, "args": {"command": script[call.turn], "description": "Go on"}}


class _Handler(server.Handler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        # A 426 makes codex give up its WebSocket at once.
        self.send_json(426 if self.headers["Upgrade"] else 404, {})

    def do_POST(self):
        key = self.headers["X-Api-Key"] or self.headers["X-Goog-Api-Key"] or self.bearer
        status, payload = self.server.owner.answer(urlsplit(self.path).path, key, self.read_json())
        if payload is None or status != 200:
            self.send_json(status, payload)
        else:
            self._stream(payload)

    def _stream(self, events):
        with suppress(ConnectionError):  # a cancelled or killed client
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Connection", "close")
            self.end_headers()
            for event in events:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
                time.sleep(0.02)  # apart, as real ones arrive: an agent may log a reply before its last event

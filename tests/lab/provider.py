"""What the stand-ins for model providers share: the bill, the pace, and faults on demand."""

import re
import threading
import time
from dataclasses import dataclass

from tests.lab import server

TASK = re.compile(r"\(task=([\w-]+)\)")  # in a task's instruction


@dataclass
class Request:
    route: str  # "chat" for a call of the model; OpenRouter also has key, credits, models and endpoints
    key: str
    body: dict  # less its messages and tools
    task: str | None = None
    turn: int = 0
    status: int | None = None  # None until it is answered
    cost: float = 0
    subagent: bool = False
    aside: bool = False  # a vendor's agent offered no tools, as when opencode asks for a title

    @property
    def behaviour(self):
        return (self.task or "solve-1").split("-")[-2]


@dataclass
class Fault:
    error: str
    after: int
    times: float


class Provider:
    def __init__(self, handler, path=""):
        self.delay = 0.0  # seconds that each reply of the model takes
        self.requests = []
        self._handler = handler
        self._path = path
        self._faults = {}
        self._released = set()
        self._changed = threading.Condition()
        self._servers = []
        self.url = self.listen()

    def listen(self, host="127.0.0.1"):
        self._servers.append(server.serve(self._handler, self, host))
        return f"http://{host}:{self._servers[-1].server_port}{self._path}"

    def close(self):
        self.heal()
        self.release()
        for each in self._servers:
            server.stop(each)

    @property
    def calls(self):
        return [request for request in self.requests if request.route == "chat"]

    @property
    def spent(self):
        return sum(call.cost for call in self.calls)

    @property
    def waiting(self):
        """The tasks whose call is not answered yet."""
        return {call.task for call in self.calls if call.status is None}

    def fail(self, route, error, after=0, times=float("inf")):
        """Let `after` requests through, then answer with a key of ERRORS, "garbage" or "hang"."""
        self._faults[route] = Fault(error, after, times)

    def heal(self):
        with self._changed:
            self._faults.clear()
            self._changed.notify_all()

    def release(self, task="*"):
        """Let one `block` task, or all of them, go on: now and from now on."""
        with self._changed:
            self._released.add(task)
            self._changed.notify_all()

    def _fault(self, route):
        with self._changed:
            fault = self._faults.get(route)
            if not fault or fault.times < 1:
                return None
            if fault.after:
                fault.after -= 1
                return None
            fault.times -= 1
            if fault.error == "hang":
                self._changed.wait_for(lambda: route not in self._faults)
                return None
            return fault.error

    def _think(self, call, errors):
        """Take a reply's time, and give the one of `errors` that the task asks for, if any."""
        time.sleep(self.delay)
        if call.behaviour in ("block", "hoard") and call.turn == 1:
            with self._changed:
                self._changed.wait_for(lambda: self._released & {"*", call.task})
        asked = call.behaviour.removeprefix("late_") if call.turn >= 3 else call.behaviour
        return asked if asked in errors else None

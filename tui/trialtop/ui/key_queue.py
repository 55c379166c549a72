"""Keeps keys in order. A slow link delivers them in bursts, and Textual would handle those side by side."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from textual import events
from textual.dom import DOMNode

type Typed = events.Key | events.Paste

_STUCK_AFTER = 3  # seconds


class KeyQueue(asyncio.Queue[Typed]):
    def __init__(self) -> None:
        super().__init__()
        self._awaited: Awaitable[object] | None = None
        self._busy_since: float | None = None

    @property
    def stuck(self) -> bool:
        return self._busy_since is not None and time.monotonic() - self._busy_since > _STUCK_AFTER

    def hold_until(self, ready: Awaitable[object]) -> None:
        self._awaited = ready

    async def serve(self, handle: Callable[[Typed], Awaitable[None]]) -> None:
        """Each key is done with, and the screen that it opens is there, before the next is looked at."""
        while True:
            event = await self.get()
            self._busy_since = time.monotonic()
            await self._wait()
            await handle(event)
            await self._wait()
            self._busy_since = None
            self.task_done()

    async def _wait(self) -> None:
        while self._awaited:
            ready, self._awaited = self._awaited, None
            await ready


async def settled(node: DOMNode) -> None:
    """Waits until a key has bubbled from this widget to the app, and then the message that its binding sent."""
    for each in node.ancestors_with_self * 2:
        reached = asyncio.Event()
        if each.call_later(reached.set):
            await reached.wait()

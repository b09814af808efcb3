"""A question that is put to a server again and again, in the background.

| The last try | Is repeated | Does a request wait for the next? |
|---|---|---|
| was answered | after a minute | no |
| found no server or no model, at once | at the next request | yes, since it costs nothing |
| was refused at once | after a pause that doubles, up to a minute | unless there is no such path |
| failed slowly | after that pause | no |
"""

import asyncio
from collections.abc import Coroutine, Iterable
from math import inf
from time import monotonic
from typing import Any

from toolmend.wire import ApiError

FRESH_S = 60
RETRY_S = 1
NO_SUCH_PATH = (404, 405, 501)
_QUICK_S = 0.5


class Errand:
    def __init__(self) -> None:
        self.task: asyncio.Task[None] | None = None
        self.began = self.due = -inf
        self.is_awaited = True
        self.error: ApiError | None = None
        self._pause = 0

    def start(self, work: Coroutine[Any, Any, ApiError | None]) -> None:
        """`work` gives its error, or None if it was answered."""
        self.began, self.task = monotonic(), asyncio.create_task(self._run(work))
        self.task.add_done_callback(lambda _: work.close())  # in case it never began

    def is_running(self) -> bool:
        return bool(self.task and not self.task.done())

    def follows_a_lull(self) -> bool:
        """Whether nothing needed the last answer for long after it went stale."""
        return self.began - self.due > FRESH_S

    def cancel(self) -> None:
        if self.task:
            self.task.cancel()

    async def _run(self, work: Coroutine[Any, Any, ApiError | None]) -> None:
        self.error = error = await work
        now = monotonic()
        is_quick = now - self.began < _QUICK_S
        if not error:
            self._pause, self.due, self.is_awaited = 0, now + FRESH_S, False
        elif is_quick and (is_unreachable(error) or error.code == "model_not_found"):
            self.due, self.is_awaited = now, True
        else:
            self._pause = min(FRESH_S, max(RETRY_S, 2 * self._pause))
            self.due = now + self._pause
            self.is_awaited = is_quick and error.status not in NO_SUCH_PATH


def is_unreachable(error: ApiError) -> bool:
    return error.status == 502 and "cannot be reached" in error.message


async def wait_for(errands: Iterable[Errand], seconds: float) -> None:
    running = [each.task for each in errands if each.task and not each.task.done()]
    if seconds > 0 and running:
        await asyncio.wait(running, timeout=seconds)

"""The log: one line for each repair, refusal or failure, as text or as JSON.

A file is written at once. A pipe or a terminal may block, so a thread writes to it, and lines past
a megabyte of backlog are dropped and counted.
"""

import contextlib
import logging
import os
import threading
from collections import deque
from datetime import UTC, datetime
from typing import TextIO

from toolmend.wire import dumps

_MAX_BACKLOG_BYTES = 1024 * 1024
_LAST_WAIT_S = 0.5


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": super().format(record),
            **getattr(record, "fields", {}),
        }
        return dumps(line).decode()


class _Unblocking(logging.Handler):
    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._lines: deque[bytes] = deque()
        self._backlog = self._dropped = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._write, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with self._changed:
            if self._backlog > _MAX_BACKLOG_BYTES:
                self._dropped += 1
                return
            if self._dropped:
                note = f"dropped {self._dropped} log lines that nobody read"
                self._dropped = 0
                self._add(logging.makeLogRecord({"msg": note, "levelname": "WARNING"}))
            self._add(record)
            self._changed.notify_all()

    def _add(self, record: logging.LogRecord) -> None:
        self._lines.append(f"{self.format(record)}\n".encode(errors="backslashreplace"))
        self._backlog += len(self._lines[-1])

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._backlog, _LAST_WAIT_S)

    def _write(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._lines)
                data = rest = b"".join(self._lines)
                self._lines.clear()
            with contextlib.suppress(OSError):
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
            with self._changed:
                self._backlog -= len(data)
                self._changed.notify_all()


def log_to(stream: TextIO, *, as_json: bool = False) -> None:
    is_file = stream.seekable() and not stream.isatty()
    handler = logging.StreamHandler(stream) if is_file else _Unblocking(stream.fileno())
    text = logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S")
    handler.setFormatter(_JsonLines() if as_json else text)
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("toolmend").setLevel(logging.INFO)
    # Its report of a malformed request quotes the request's headers, and so perhaps a key.
    logging.getLogger("aiohttp.server").addFilter(
        lambda record: not record.exc_info or "http_exceptions" not in str(record.exc_info[0])
    )

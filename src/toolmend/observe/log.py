"""The log: one line for each repair, refusal or failure, as text or as JSON."""

import logging
from datetime import UTC, datetime
from typing import TextIO

from toolmend.wire import dumps


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": super().format(record),
            **getattr(record, "fields", {}),
        }
        return dumps(line).decode()


def log_to(stream: TextIO, *, as_json: bool = False) -> None:
    handler = logging.StreamHandler(stream)
    text = logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S")
    handler.setFormatter(_JsonLines() if as_json else text)
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("toolmend").setLevel(logging.INFO)
    # Its report of a malformed request quotes the request's headers, and so perhaps a key.
    logging.getLogger("aiohttp.server").addFilter(
        lambda record: not record.exc_info or "http_exceptions" not in str(record.exc_info[0])
    )

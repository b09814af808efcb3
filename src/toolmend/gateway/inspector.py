"""The inspector's files and data. Its policy lets the page load nothing from anywhere else."""

from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from aiohttp import web

from toolmend.observe.inspector.board import Board
from toolmend.wire import ApiError, dumps

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; "
    "form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@cache
def _files() -> dict[str, Traversable]:
    folder = files("toolmend.observe.inspector") / "page"
    return {
        "/" if each.name == "index.html" else f"/inspector/{each.name}": each
        for each in folder.iterdir()
    }


def file(path: str, status: int = 200) -> web.Response | None:
    """One of the page's own files. They hold no data."""
    if not (found := _files().get(path)):
        return None
    text, kind = found.read_text("utf-8"), _TYPES[found.name.rpartition(".")[2]]
    return web.Response(text=text, status=status, content_type=kind, headers=_HEADERS)


def data(request: web.BaseRequest, board: Board) -> web.Response:
    query = request.query
    match request.path.split("/")[2:]:
        case ["requests"]:
            body = dumps(board.listing(query.get("run", ""), _number(query.get("after", ""))))
        case ["requests", wanted] if detail := board.detail(wanted):
            body = dumps(detail)
        case ["requests", wanted, "record"] if record := board.download(wanted):
            body = record + b"\n"
        case ["models"]:
            body = dumps([*board.tally.scores.values()])
        case ["requests", wanted, *_] if not wanted.startswith(f"{board.run}-"):
            raise ApiError(404, "This request is from before the gateway was restarted.")
        case _:
            raise ApiError(404, "The inspector no longer holds this request.")
    return web.Response(body=body, content_type="application/json", headers=_HEADERS)


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 16 else 0

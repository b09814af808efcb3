"""The inspector's files and data. Its policy lets the page load nothing from anywhere else."""

from importlib.resources import files

from aiohttp import web

from toolmend.observe.inspector.ring import Ring
from toolmend.wire import ApiError, dumps

_FILES = {
    "/": ("index.html", "text/html"),
    "/inspector/style.css": ("style.css", "text/css"),
    "/inspector/app.js": ("app.js", "text/javascript"),
    "/inspector/chart.js": ("chart.js", "text/javascript"),
    "/inspector/diff.js": ("diff.js", "text/javascript"),
    "/inspector/dom.js": ("dom.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def file(path: str, status: int = 200) -> web.Response | None:
    """One of the page's own files. They hold no data."""
    if path not in _FILES:
        return None
    name, kind = _FILES[path]
    text = (files("toolmend.observe.inspector") / name).read_text("utf-8")
    return web.Response(text=text, status=status, content_type=kind, headers=_HEADERS)


def data(request: web.BaseRequest, ring: Ring) -> web.Response:
    body: bytes | None = None
    match request.path.split("/")[2:]:
        case ["requests"]:
            body = dumps(ring.since(_number(request.query.get("after", ""))))
        case ["requests", number] if detail := ring.detail(_number(number)):
            body = dumps(detail)
        case ["requests", number, "record"] if record := ring.record(_number(number)):
            body = record + b"\n"
    if body is None:
        raise ApiError(404, "The inspector no longer holds this request.")
    return web.Response(body=body, content_type="application/json", headers=_HEADERS)


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 16 else 0

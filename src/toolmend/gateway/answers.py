"""Whole HTTP responses."""

from aiohttp import web

from toolmend.apis.exchange import Exchange
from toolmend.apis.responses.reply import ResponsesExchange
from toolmend.wire import ApiError

_JSON = {"Content-Type": "application/json"}
_DEFAULT_WAIT_S = "5"


def json_response(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, headers=_JSON)


def error_response(api: type[Exchange], error: ApiError) -> web.Response:
    status, body = api.refusal(error)
    response = json_response(body, status)
    if wait := retry_after(api, status, error.retry_after):
        response.headers["Retry-After"] = wait
    return response


def retry_after(api: type[Exchange], status: int, given: str | None) -> str | None:
    if given and is_header_value(given):
        return given
    # Codex gives up on a 429 without the header. The other APIs' clients back off by themselves.
    return _DEFAULT_WAIT_S if status == 429 and issubclass(api, ResponsesExchange) else None


def is_header_value(text: str) -> bool:
    return text.isascii() and text.isprintable()

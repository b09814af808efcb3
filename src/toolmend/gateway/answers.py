"""Whole HTTP responses."""

from aiohttp import web

from toolmend.apis.exchange import Exchange
from toolmend.wire import ApiError

_JSON = {"Content-Type": "application/json"}


def json_response(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, headers=_JSON)


def error_response(api: type[Exchange], error: ApiError) -> web.Response:
    status, body = api.refusal(error)
    response = json_response(body, status)
    if error.retry_after and error.retry_after.isascii():
        response.headers["Retry-After"] = error.retry_after
    return response

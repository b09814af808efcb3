"""Pass a request that is no turn, such as one for embeddings, to the provider that owns its model.

- Only the model's name may change on the way, and only the provider's keys on the way back.
- A reply is read as fast as the client takes it.
"""

import re
from dataclasses import dataclass
from email.message import Message

from aiohttp import web
from multidict import MultiDict
from yarl import URL

from toolmend.apis import errors
from toolmend.gateway.answers import is_header_value, json_response
from toolmend.gateway.intake import decoded
from toolmend.gateway.transfer import Transfer, TransferError
from toolmend.gateway.turns import Turns
from toolmend.gateway.watched import Watched
from toolmend.observe.visit import Visit
from toolmend.routing.router import Route
from toolmend.wire import ApiError, dumps

_FETCH_S = 120  # llama.cpp's router loads a model to show its properties
_MAX_ERROR_BYTES = 64 * 1024
_REPLY_HEADERS = (
    "content-type",
    "content-disposition",
    "retry-after",
    "x-request-id",
    "x-ratelimit",
)
# For each kind of text, what ends a piece that can be judged alone. Other kinds are not held.
_PIECE_ENDS = {
    "text/event-stream": re.compile(rb"(\n\r?\n)"),
    "application/x-ndjson": re.compile(rb"(\n)"),
    **dict.fromkeys(["application/json", "text/plain"], re.compile(rb"(?!)")),  # only their end
}
_FAILURE = re.compile(rb'"error"(?!: ?null)|^(?:event: ?)?error\b', re.MULTILINE)
_HEADER_LINES = rb"(?:[^\r\n]{1,200}+\r\n){0,4}"
_MODEL_PART = (
    rb'\r\n%b(?i:content-disposition): ?form-data; ?name="?model"?\r\n%b\r\n([^\r\n]{1,600}+)\r\n'
    % (_HEADER_LINES, _HEADER_LINES)
)


@dataclass
class Passing:
    turns: Turns

    async def answer(self, request: web.BaseRequest, visit: Visit) -> web.StreamResponse:
        data = await self.turns.intake.read(request)
        return await self.forward(request, data, visit)

    async def forward(
        self, request: web.BaseRequest, data: bytes, visit: Visit
    ) -> web.StreamResponse:
        route, data = await self._routed(request, data, visit)
        upstream = self.turns.upstreams[route.provider]
        visit.routed(route.model, route.provider, upstream.redacted)
        url, query = upstream.url(request.path.removeprefix("/v1/")), MultiDict(request.query)
        if "model" in query:
            query["model"] = route.model
        url = url.with_query(query).update_query(url.query)
        if request.method != "POST":
            answer = await upstream.fetch(url, upstream.headers(request.headers), seconds=_FETCH_S)
            visit.status = 200
            return json_response(answer)
        pipe = _Pipe(request, upstream, self.turns.config.server)
        self.turns.clock.relays.add(pipe)
        try:
            return await pipe.run(url, data, visit)
        finally:
            self.turns.clock.relays.remove(pipe)

    async def _routed(
        self, request: web.BaseRequest, data: bytes, visit: Visit
    ) -> tuple[Route, bytes]:
        """The route, and the body with the name that the provider knows the model by."""
        named: object = request.query.get("model")
        if request.method != "POST":
            return await self._route(request, named), data
        if _is_form(request):
            part = _model_part(request.headers["Content-Type"], data)
            route = await self._route(request, part[1].decode(errors="replace") if part else named)
            name = route.model.encode()
            return route, data[: part.start(1)] + name + data[part.end(1) :] if part else data
        body = visit.own_body = decoded(data)
        route = await self._route(request, body.get("model") or named)
        is_renamed = body.get("model") and body["model"] != route.model
        return route, dumps(body | {"model": route.model}) if is_renamed else data

    async def _route(self, request: web.BaseRequest, model: object) -> Route:
        if model is None and (only := self.turns.router.only):
            return Route(only, "")  # a server with one model needs no name
        return await self.turns.route(request, {"model": model})


def _is_form(request: web.BaseRequest) -> bool:
    return request.content_type == "multipart/form-data"


def _model_part(content_type: str, data: bytes) -> re.Match[bytes] | None:
    header = Message()
    header["Content-Type"] = content_type
    boundary = header.get_boundary()
    if not boundary or len(boundary) > 70 or not is_header_value(content_type):
        raise ApiError(400, "The Content-Type header names no valid boundary for the form.")
    return re.search(re.escape(f"--{boundary}".encode()) + _MODEL_PART, data)


class _Pipe(Watched):
    async def run(self, url: URL, data: bytes, visit: Visit) -> web.StreamResponse:
        request, upstream = self._request, self._upstream
        headers, stream = upstream.headers(request.headers), None
        if _is_form(request):
            headers["Content-Type"] = request.headers["Content-Type"]
        try:
            transfer = self._post(url, headers, data)
            visit.status = status = await transfer.answered()
            if 300 <= status < 400:
                raise await upstream.refusal(transfer)
            passed = upstream.returned(transfer, _REPLY_HEADERS)
            if status >= 400:
                body = upstream.secrets.blanked(await transfer.body(_MAX_ERROR_BYTES))
                visit.fail(errors.from_body(status, body))
                return web.Response(body=body[:_MAX_ERROR_BYTES], status=status, headers=passed)
            stream = web.StreamResponse(status=status, headers=passed | {"X-Accel-Buffering": "no"})
            await stream.prepare(request)
            await self._copy(transfer, stream)
            return stream
        except ApiError as refusal:
            error = refusal
        except TransferError as failure:
            error = upstream.unreachable(failure, answered=stream is not None)
        finally:
            self._release()
        if stream is None:
            raise upstream.redacted(error)
        visit.fail(error)
        if request.transport:
            request.transport.close()  # a reply that was cut must look cut
        return stream

    async def _copy(self, transfer: Transfer, stream: web.StreamResponse) -> None:
        """Text is written in whole pieces, so that a key is never split between two reads."""
        end, held = _PIECE_ENDS.get(stream.content_type), bytearray()

        def hold(data: bytes) -> bool:
            self._heard(data)
            held.extend(data)
            return False

        while not await transfer.read(hold):
            *pieces, rest = end.split(bytes(held)) if end else [bytes(held), b""]
            if len(rest) > _MAX_ERROR_BYTES:  # no error is this long
                pieces, rest = [*pieces, rest], b""
            held[:] = rest
            await stream.write(b"".join(map(self._blanked, pieces) if end else pieces))
        await stream.write(self._blanked(bytes(held)))

    def _blanked(self, piece: bytes) -> bytes:
        """The model's output stays as it is."""
        return bytes(self._upstream.secrets.blanked(piece)) if _FAILURE.search(piece) else piece

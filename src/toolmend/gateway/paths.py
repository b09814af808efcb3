"""The one spelling of a request's path, whatever base URL its client was given.

- A base URL may lack `/v1`, or have it where the client adds its own or wants none.
- A client that cannot send a key in a header may start the path with `/key/KEY`. The key becomes a
  header here, before anything can log the path.
"""

import re
from posixpath import normpath
from urllib.parse import unquote

from aiohttp import web
from multidict import CIMultiDict

from toolmend.apis.table import ROUTES
from toolmend.gateway.answers import is_header_value
from toolmend.routing.endpoints import PASSED

_KEYED = re.compile(r"/++(?:v1/++)?key/++([^/]*+)(.*)", re.DOTALL)
_VERSIONS = re.compile(r"(?:/v1(?=/))*+")


def respelled(request: web.BaseRequest) -> web.BaseRequest:
    written, headers = request.rel_url.raw_path, CIMultiDict(request.headers)
    if keyed := _KEYED.fullmatch(written):
        key, written = unquote(keyed[1]), keyed[2]
        headers["Authorization"] = f"Bearer {key if is_header_value(key) else ''}"
    path = _known(normpath("/" + unquote(written).lstrip("/")))
    if path == request.path:
        return request
    return request.clone(rel_url=request.rel_url.with_path(path, keep_query=True), headers=headers)


def _known(path: str) -> str:
    bare = _VERSIONS.sub("", path, count=1)
    for each in (path, f"/v1{bare}", bare):
        if each in ROUTES or each in PASSED:
            return each
    if f"{bare}/".startswith(("/models/", "/responses/")):
        return f"/v1{bare}"
    return bare if bare.startswith("/api/") else path

"""The one reader of `$ref`. It follows a JSON Pointer into the same schema, and fetches nothing."""

from typing import Any
from urllib.parse import unquote


def is_local(reference: object) -> bool:
    return isinstance(reference, str) and (reference == "#" or reference.startswith("#/"))


def referent(reference: str, root: Any) -> Any:
    """The part of `root` that the reference names. Raises LookupError if there is none."""
    if not is_local(reference):
        raise LookupError("the reference leaves the schema")
    try:
        for escaped in unquote(reference).split("/")[1:]:
            step = escaped.replace("~1", "/").replace("~0", "~")
            root = root[int(step) if isinstance(root, list) else step]
    except (TypeError, ValueError):
        raise LookupError("the reference names no part of the schema") from None
    return root

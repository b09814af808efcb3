"""Check part of a request or a reply against a type, with an error that names the field."""

import re
from typing import Annotated, TypeVar

import msgspec

from toolmend.wire import ApiError

T = TypeVar("T")
ModelName = Annotated[str, msgspec.Meta(min_length=1, max_length=512)]
_MISSING = re.compile(r"Object missing required field `(\w+)`")


def checked(value: object, shape: type[T], where: str = "", position: int | None = None) -> T:
    try:
        return msgspec.convert(value, shape)
    except UnicodeEncodeError:
        raise bad_field(
            where or "the request body", "a key or keyword holds half a character"
        ) from None
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$")
        field = where + (f"[{position}]" if position is not None else "") + inner.rstrip("`")
        if missing := _MISSING.fullmatch(problem):
            field, problem = f"{field}.{missing[1]}", "this field is required"
        raise bad_field(field.lstrip(".") or "the request body", problem) from None


def checked_reply(value: object, shape: type[T]) -> T:
    """The same for what an upstream sent, whose faults are not the client's."""
    try:
        return checked(value, shape, "reply")
    except ApiError as error:
        problem = f"the upstream's reply does not have the shape of a completion ({error.message})"
        raise ApiError(502, problem) from None


def bad_field(field: str, problem: str) -> ApiError:
    return ApiError(400, f"{field}: {problem}", param=field)

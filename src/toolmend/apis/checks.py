"""Check part of a request or a reply against a type, with an error that names the field."""

import re
from typing import Annotated, TypeVar

import msgspec

from toolmend.wire import ApiError, Json

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)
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


def fitting(value: Json, shape: type[S]) -> Json:
    """The value without the optional fields, and the members of lists, that do not fit."""
    kept = {}
    for field in msgspec.structs.fields(shape):
        given = value.get(field.name)
        if isinstance(given, list):
            given = [each for each in given if _fits([each], field.type)] or given
        if field.name in value and (field.required or _fits(given, field.type)):
            kept[field.name] = given
    return kept


def _fits(value: object, shape: type) -> bool:
    try:
        msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeEncodeError):
        return False
    return True


def checked_reply(value: object, shape: type[T]) -> T:
    """The same for what an upstream sent, whose faults are not the client's."""
    try:
        return checked(value, shape, "reply")
    except ApiError as error:
        problem = f"the upstream's reply does not have the shape of a completion ({error.message})"
        raise ApiError(502, problem) from None


def bad_field(field: str, problem: str) -> ApiError:
    return ApiError(400, f"{field}: {problem}", param=field)

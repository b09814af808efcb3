"""Step down from a window with which Ollama cannot load a model.

- Each step is to the next power of two below, and the last is to the server's own window.
- A window that the request chose for itself is never changed.
"""

from toolmend.settings.profiles import Profile
from toolmend.wire import ApiError, Hints, Json

_NO_MEMORY = (
    *("requires more system memory", "too large for system memory", "out of memory"),
    *("memory layout cannot be allocated", "unable to allocate", "failed to allocate"),
    *("failed to commit memory", "resource limitations", "runner process has terminated"),
    *("insufficient memory", "cudamalloc failed"),
)


class Resizable(Profile, frozen=True, eq=False):
    """The profile of a model whose window each request chooses."""

    smallest_window: int = 0


def step_down(
    error: ApiError, body: Json, profile: Profile, hints: Hints
) -> tuple[Json, str] | None:
    """The profile's changes and a line for the log, if the model did not fit in memory."""
    window, options = profile.context_window or 0, body.get("options")
    if not isinstance(profile, Resizable) or window <= profile.smallest_window:
        return None
    if (
        hints.own_window
        or "num_ctx" in body
        or (isinstance(options, dict) and "num_ctx" in options)
    ):
        return None
    if error.status != 500 or not any(each in error.message.lower() for each in _NO_MEMORY):
        return None
    smaller = max(2 ** (window - 1).bit_length() // 2, profile.smallest_window)
    detail = f"the model does not load with a window of {window:,} tokens, so it gets {smaller:,}"
    return {"context_window": smaller}, detail

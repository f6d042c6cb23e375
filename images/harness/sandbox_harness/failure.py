"""Describes an exception for the host, which passes the description on to the agent."""

from __future__ import annotations

import os

from .imports import HARNESS_DIR, StandardLibraryFirst
from .plain import text
from .sealed.errors import SolutionTraceback

_HIDDEN_FRAMES = (f'File "{HARNESS_DIR}{os.sep}', 'File "<frozen importlib.')
_HEADING = "Traceback (most recent call last):\n"


def describe(error: BaseException) -> dict[str, object]:
    """Returns the report's fields for an exception, each cut to a bounded length."""
    kind, message = text(type(error).__name__, 256), text(error, 8_192)
    return {
        "type": kind,
        "message": message,
        "traceback": text(traceback_of(error) or f"{kind}: {message}\n", 16_384),
        "missing_module": _missing_module(error),
    }


def traceback_of(error: BaseException) -> str | None:
    """Formats a traceback without the harness's frames, or returns None if that fails."""
    remote = error.__cause__ if isinstance(error.__cause__, SolutionTraceback) else None
    try:
        with StandardLibraryFirst():
            import traceback

            parts = traceback.format_exception(
                type(error), error, error.__traceback__, chain=remote is None
            )
    except Exception:
        return None
    shown = [part for part in parts if not part.lstrip(" |").startswith(_HIDDEN_FRAMES)]
    if remote is not None:
        # Joins the two tracebacks, as if the solution had run in this process.
        frames = [part for part in shown if part.startswith('  File "')]
        return "".join([_HEADING, *frames, str(remote)[1:].replace(_HEADING, "", 1)])
    if not any(part.lstrip(" |").startswith('File "') for part in shown):
        shown = [part for part in shown if part != _HEADING]
    return "".join(shown)


def _missing_module(error: BaseException) -> str | None:
    """Returns the name of the module whose absence caused `error`, if any.

    It searches the chain of causes too, because evaluators often wrap an import error in advice.
    """
    seen: set[int] = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        if isinstance(cause, ModuleNotFoundError) and cause.name:
            return text(cause.name, 256)
        seen.add(id(cause))
        cause = cause.__cause__ or cause.__context__
    return None

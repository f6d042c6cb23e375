"""Keeps both sides of a call on one core, since waking another costs more than the rest of a call.

A thread is pinned only while it waits, so the task's code and the solution's can use every core.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def load_getcpu() -> Callable[[], int]:
    """Returns a function that gives the calling thread's core, or -1 if that is unknown."""
    try:
        import ctypes

        return ctypes.PyDLL(None).sched_getcpu
    except (ImportError, AttributeError, OSError):
        return lambda: -1


class CoreAffinity:
    """Pins one thread to a core, and later restores the cores that it was allowed."""

    def __init__(self) -> None:
        self._allowed: set[int] | None = None

    def pin(self, core: int) -> None:
        try:
            allowed = os.sched_getaffinity(0)
            if core in allowed and len(allowed) > 1:
                self._allowed = allowed
                os.sched_setaffinity(0, (core,))
        except OSError:
            self._allowed = None

    def unpin(self) -> None:
        if self._allowed is not None:
            try:
                os.sched_setaffinity(0, self._allowed)
            except OSError:
                return  # Those cores were taken away, and the kernel has chosen others.
            finally:
                self._allowed = None

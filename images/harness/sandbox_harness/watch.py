"""Notices whether the evaluator has accessed the solution.

An evaluator that fails before that is broken, whatever the solution is. In doubt the answer is yes:
any other process may have read the solution.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Listener = Callable[[Any, FrameType], None]

_PROCESS_EVENTS = frozenset(
    {"os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system"}
    | {"subprocess.Popen"}
)
_LISTING_EVENTS = frozenset({"os.listdir", "os.scandir"})
# These events have a path as their first argument. An import shows as a listing and an open.
_FILE_EVENTS = frozenset({"open", "ctypes.dlopen", "os.link", "os.rename", "os.symlink"})
_EVENTS = _PROCESS_EVENTS | _LISTING_EVENTS | _FILE_EVENTS
# These modules start processes without an audit event, and are imported only to do so.
_PROCESS_MODULES = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")


class SolutionWatch:
    """Owns the process's audit hook, and passes events on to listeners."""

    def __init__(self, solution: str) -> None:
        paths = {solution, os.path.realpath(solution)}
        self._prefixes = tuple(path + os.sep for path in paths)
        self._folders = {os.path.dirname(path) for path in paths}
        self._touched = False
        # Whether the evaluator has opened the solution, and so may have put its text anywhere.
        self.has_read = False
        self._listeners: dict[str, Listener] = {}
        self._events = events = set(_EVENTS)

        # The hook runs for every audit event, also inside timed code, and cannot be removed.
        def hook(event: str, arguments: tuple[object, ...]) -> None:
            if event not in events:
                return
            if event in _EVENTS and not self.has_read and self._may_access(event, arguments):
                self._touched = True
                self.has_read = event in _FILE_EVENTS
            if event in self._listeners:
                self._listeners[event](arguments, sys._getframe().f_back or sys._getframe())

        sys.addaudithook(hook)

    def listen(self, event: str, listener: Listener) -> None:
        """Calls `listener` on each such event, with its arguments and the frame that caused it."""
        self._listeners[event] = listener
        self._events.add(event)

    def note_load(self) -> None:
        """Records that the solution was loaded through the seal, which opens no file here."""
        self._touched = True

    def touched(self) -> bool:
        return self._touched or any(name in sys.modules for name in _PROCESS_MODULES)

    def _may_access(self, event: str, arguments: tuple[object, ...]) -> bool:
        if event in _PROCESS_EVENTS:
            return True
        try:
            target = os.curdir if arguments[0] is None else arguments[0]
            if not isinstance(target, (str, bytes, os.PathLike)):
                return False
            path = os.path.abspath(os.fsdecode(target))
        except Exception:
            return False  # An error here would surface in the evaluator's own call.
        listed = event in _LISTING_EVENTS and path in self._folders
        return listed or (path + os.sep).startswith(self._prefixes)

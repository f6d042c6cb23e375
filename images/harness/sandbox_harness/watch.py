"""Notices whether the evaluator has accessed the solution.

An evaluator that fails before that is broken, whatever the solution is. In doubt the answer is yes:
any other process may have read the solution.
"""

from __future__ import annotations

import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Listener = Callable[[Any, FrameType], None]

_PROCESS_EVENTS = frozenset({"os.fork", "os.forkpty"})
_LISTING_EVENTS = frozenset({"os.listdir", "os.scandir"})
# These events have a path as their first argument. An import shows as a listing and an open.
_FILE_EVENTS = frozenset({"open", "ctypes.dlopen", "os.link", "os.rename", "os.symlink"})
_EVENTS = _PROCESS_EVENTS | _LISTING_EVENTS | _FILE_EVENTS
# These modules start processes without an audit event, and are imported only to do so.
_PROCESS_MODULES = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")


class SolutionWatch:
    """Owns the process's audit hook, and passes events on to listeners."""

    def __init__(self, solution: str, checkout: str | None = None) -> None:
        paths = {solution, os.path.realpath(solution)}
        self._prefixes = tuple(path + os.sep for path in (*paths, checkout) if path)
        self._folders = {os.path.dirname(path) for path in paths}
        self._touched = False
        # Whether the evaluator has opened the solution, and so may have put its text anywhere.
        self.has_read = False
        self._listeners: dict[str, list[Listener]] = {}
        self.forwarders: tuple[object, ...] = ()
        thread = _thread._local()
        self._events = events = set(_EVENTS)

        # The hook runs for every audit event, also inside timed code, and cannot be removed.
        def hook(event: str, arguments: tuple[object, ...]) -> None:
            if event not in events:
                return
            if event in _EVENTS and not self.has_read and self._may_access(event, arguments):
                self._touched = True
                self.has_read = event in _FILE_EVENTS
            # A listener's own events are not passed on, or it could call itself.
            if event in self._listeners and not hasattr(thread, "is_listening"):
                caller = sys._getframe().f_back or sys._getframe()
                # The seal's `exec` stands between the code that called it and the real one.
                while caller.f_code in self.forwarders and caller.f_back is not None:
                    caller = caller.f_back
                thread.is_listening = True
                try:
                    for listener in self._listeners[event]:
                        listener(arguments, caller)
                finally:
                    del thread.is_listening

        sys.addaudithook(hook)

    def listen(self, event: str, listener: Listener) -> None:
        """Calls `listener` on each such event, with its arguments and the frame that caused it."""
        self._listeners.setdefault(event, []).append(listener)
        self._events.add(event)

    def note_load(self) -> None:
        """Records that another process may have loaded the solution, which opens no file here."""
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

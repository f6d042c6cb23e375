"""Keeps a pickle of the solution's from running code in the evaluator's process.

A pickle is loaded as usual if it is a file of the task's, or if one of the scorer's processes made
it. Any other is loaded as data alone, and is refused if it holds more.
"""

from __future__ import annotations

import _pickle
import _thread
import io
import os
import sys

from ..imports import load_late

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from ..notes import Notes
    from ..solution import Solution
    from ..watch import SolutionWatch

# These packages exchange pickles between the scorer's own processes, or with their own caches.
_OWN_CHANNELS = ("multiprocessing.", "joblib.externals.", "numba.")
_REFUSAL = "unpickles {}, which is not data and may come from the solution"
_state = _thread._local()


def guard(watch: SolutionWatch, violate: Callable[[str], None]) -> None:
    """Calls `violate` when an unchecked pickle names a class or a function."""

    def on_find_class(arguments: Any, caller: FrameType) -> None:
        is_checked = getattr(_state, "is_checked", False) or _uses_own_channel(caller)
        if watch.touched() and not is_checked:
            violate(_REFUSAL.format("`{}.{}`".format(*arguments)[:200]))

    watch.listen("pickle.find_class", on_find_class)


def install(solution: Solution, watch: SolutionWatch, notes: Notes, scratch: str) -> None:
    guard(watch, notes.refuse)
    pickles = _Pickles(solution, watch, notes, os.path.join(scratch, "pickles"))
    for name in ("dump", "dumps", "load", "loads"):
        replacement = _as_function(getattr(pickles, name), name)
        for module in filter(None, map(sys.modules.get, ("_pickle", "pickle"))):
            setattr(module, name, replacement)


def _as_function(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Wraps `method` in a function that is itself pickled as the one that it replaces."""

    def function(*arguments: object, **options: object) -> Any:
        return method(sys._getframe(1), *arguments, **options)

    function.__module__, function.__name__, function.__qualname__ = "_pickle", name, name
    return function


def _uses_own_channel(caller: FrameType) -> bool:
    return str(caller.f_globals.get("__name__")).startswith(_OWN_CHANNELS)


class _Pickles:
    """Records each pickle that the scorer makes, as an empty file that is named by its hash."""

    def __init__(self, solution: Solution, watch: SolutionWatch, notes: Notes, folder: str) -> None:
        self._solution, self._watch, self._notes, self._folder = solution, watch, notes, folder
        self._dumps, self._load, self._loads = _pickle.dumps, _pickle.load, _pickle.loads

    def dumps(self, _: FrameType, /, *arguments: Any, **options: Any) -> bytes:
        data = self._dumps(*arguments, **options)
        os.makedirs(self._folder, 0o700, exist_ok=True)
        os.close(os.open(self._record_of(data), os.O_CREAT, 0o600))
        return data

    def dump(
        self, caller: FrameType, /, obj: object, file: Any, *rest: Any, **options: Any
    ) -> None:
        file.write(self.dumps(caller, obj, *rest, **options))

    def loads(self, caller: FrameType, /, data: Any, **options: Any) -> Any:
        is_own = not self._watch.touched() or _uses_own_channel(caller)
        if is_own or os.path.exists(self._record_of(data)) or self._is_tasks_file(data):
            return _checked(self._loads, data, options)
        plain = load_late("guards/plain_pickles.py")
        try:
            return plain.PlainUnpickler(io.BytesIO(data), **options).load()
        except plain.NotDataError as error:
            self._notes.refuse(_REFUSAL.format(str(error)[:200]))

    def load(self, caller: FrameType, /, file: Any, **options: Any) -> Any:
        if not self._watch.touched() or _uses_own_channel(caller) or self._reads_tasks_file(file):
            return _checked(self._load, file, options)
        return self.loads(caller, load_late("guards/plain_pickles.py").read_one(file), **options)

    def _record_of(self, data: Any) -> str:
        from _blake2 import blake2b

        return os.path.join(self._folder, blake2b(data, digest_size=32).hexdigest())

    def _reads_tasks_file(self, file: Any) -> bool:
        try:
            path = os.readlink(f"/proc/self/fd/{file.fileno()}")
        except (AttributeError, OSError, ValueError):
            return False
        return os.path.isfile(path) and self._solution.is_trusted(path)

    def _is_tasks_file(self, data: Any) -> bool:
        for top, _, names in os.walk(self._solution.task_folder):
            for path in (os.path.join(top, name) for name in names):
                if os.path.isfile(path) and os.path.getsize(path) == len(data):
                    with open(path, "rb") as file:
                        if file.read() == data:
                            return True
        return False


def _checked(load: Callable[..., Any], source: object, options: dict[str, Any]) -> Any:
    before, _state.is_checked = getattr(_state, "is_checked", False), True
    try:
        return load(source, **options)
    finally:
        _state.is_checked = before

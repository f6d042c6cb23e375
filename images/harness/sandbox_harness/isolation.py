"""Notices when the solution's code runs outside the seal. In doubt, the weaker word is given.

The host is told before that code runs, since afterwards it could rewrite the report.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

from .imports import HARNESS_DIR, is_library, is_standard, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from .solution import Solution
    from .watch import SolutionWatch

_LEVELS = ("shared", "subprocess", "sealed")
# How a child of the evaluator tells it: unlike a file, a signal cannot be taken back.
_CHILD_SIGNAL = _signal.SIGRTMAX - 3
_STARTS = ("os.exec", "os.posix_spawn", "os.spawn", "os.system", "subprocess.Popen")
# These start programs of their own choosing.
_HARMLESS_STARTERS = ("ctypes", "multiprocessing", "platform", "uuid")
# Its workers start without an audit event, and without the seal.
_UNSEALED_POOL = "joblib.externals.loky.backend.popen_loky_posix"
_DATA_MODULES = ("collections", "datetime", "decimal", "fractions", "_sandbox_sealed")
_DATA_NAMES = {
    "builtins": {"bytearray", "complex", "float", "frozenset", "int", "range", "set", "slice"},
    "_codecs": {"encode"},
    "numpy": {"_frombuffer", "_reconstruct", "dtype", "matrix", "ndarray", "scalar"},
}


class IsolationWatch:
    def __init__(
        self, solution: Solution, watch: SolutionWatch, main_pid: int, tell: Callable[[str], None]
    ) -> None:
        self._solution, self._watch, self._main_pid, self._tell = solution, watch, main_pid, tell
        self._level = "sealed"
        self._quoting: set[str] = set()
        self._own_text = False
        if os.getpid() == main_pid:
            _signal.signal(_CHILD_SIGNAL, lambda *_: self.weaken("subprocess"))
        watch.listen("compile", self._compiled)
        watch.listen("exec", self._executed)
        watch.listen("import", lambda arguments, _: self._opened_library(arguments[1]))
        watch.listen("ctypes.dlopen", lambda arguments, _: self._opened_library(arguments[0]))
        watch.listen("pickle.find_class", self._unpickled)
        for event in _STARTS:
            watch.listen(event, self._started)

    def level(self) -> str:
        if _UNSEALED_POOL in sys.modules:
            self.weaken("subprocess")
        return self._level

    def weaken(self, level: str) -> None:
        if _LEVELS.index(level) >= _LEVELS.index(self._level):
            return
        self._level = level
        if os.getpid() == self._main_pid:
            self._tell(level)
        else:
            os.kill(self._main_pid, _CHILD_SIGNAL)

    def _compiled(self, arguments: Any, caller: FrameType) -> None:
        source, name = arguments
        if not self._watch.touched() or (isinstance(name, str) and is_library(name)):
            return
        if isinstance(source, (str, bytes)):
            text = source.encode(errors="replace") if isinstance(source, str) else source
            self._own_text = text.decode(errors="replace") in caller.f_code.co_consts
            is_quoted = not _is_library_code(caller) and self._solution.is_quoted_in(text)
            if is_quoted and not self._own_text:
                self._quoting.add(str(name))
        else:
            self._own_text = False

    def _executed(self, arguments: Any, caller: FrameType) -> None:
        name = getattr(arguments[0], "co_filename", "")
        if not self._watch.touched() or is_library(name):
            return
        module = str(caller.f_globals.get("__name__"))
        if module.startswith(("importlib.", "_frozen_importlib", "runpy", "zipimport")):
            is_foreign = not (os.path.isfile(name) and self._solution.is_trusted(name))
        elif _is_library_code(caller):
            # Most make code from their own templates. These run the text that they are given.
            is_foreign = module in ("code", "timeit", "cProfile", "sympy.parsing.sympy_parser")
        elif os.path.isfile(name) and self._solution.is_trusted(name):
            is_foreign = name in self._quoting
        else:
            is_foreign = name in self._quoting or not self._own_text
        if is_foreign:
            self.weaken("shared")

    def _opened_library(self, file: object) -> None:
        if isinstance(file, (str, bytes, os.PathLike)):
            path = os.fsdecode(file)
            # What the image holds is root's.
            is_ours = (
                os.sep in path and os.path.isfile(path) and os.stat(path).st_uid == os.getuid()
            )
            if is_ours and not self._solution.is_trusted(path):
                self.weaken("shared")

    def _unpickled(self, arguments: Any, caller: FrameType) -> None:
        module, name = arguments
        package = module.partition(".")[0]
        is_data = package in _DATA_MODULES or name in _DATA_NAMES.get(package, ())
        is_pools = str(caller.f_globals.get("__name__")).startswith("multiprocessing.")
        if self._watch.touched() and not is_data and not (is_pools and self._level == "sealed"):
            found = getattr(sys.modules.get(module), name, None) if is_pools else None
            if not isinstance(found, type):
                self.weaken("shared")

    def _started(self, arguments: Any, caller: FrameType) -> None:
        frame: FrameType | None = caller
        while frame is not None and is_standard(frame.f_code.co_filename):
            if str(frame.f_globals.get("__name__")).partition(".")[0] in _HARMLESS_STARTERS:
                return
            frame = frame.f_back
        is_tasks = frame is None or not _is_library_code(frame)
        if is_tasks or self._watch.has_read or self._solution.path in repr(arguments):
            self.weaken("subprocess")


def _is_library_code(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return is_library(file) or is_within(file, HARNESS_DIR)

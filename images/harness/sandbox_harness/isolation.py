"""Notices when the solution's code runs outside the seal, and lowers the reported isolation level.

In doubt, it reports the weaker level. The host is told before that code runs, since the code could
then rewrite the report.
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
# The evaluator's children report by this signal, which unlike a file cannot be withdrawn.
_CHILD_SIGNAL = _signal.SIGRTMAX - 3
_PROCESS_EVENTS = ("os.exec", "os.posix_spawn", "os.spawn", "os.system", "subprocess.Popen")
# These modules choose the programs that they start, so they never start the solution.
_HARMLESS_STARTERS = ("ctypes", "multiprocessing", "platform", "uuid")
# This pool's workers start without an audit event, and without the seal.
_UNSEALED_POOL = "joblib.externals.loky.backend.popen_loky_posix"
_DATA_MODULES = ("collections", "datetime", "decimal", "fractions", "_sandbox_sealed")
_DATA_NAMES = {
    "builtins": {"bytearray", "complex", "float", "frozenset", "int", "range", "set", "slice"},
    "_codecs": {"encode"},
    "numpy": {"_frombuffer", "_reconstruct", "dtype", "matrix", "ndarray", "scalar"},
}


class IsolationWatch:
    """Tracks the isolation level of a scoring through Python's audit events."""

    def __init__(
        self, solution: Solution, watch: SolutionWatch, main_pid: int, report: Callable[[str], None]
    ) -> None:
        self._solution, self._watch, self._main_pid, self._report = (
            solution,
            watch,
            main_pid,
            report,
        )
        self._level = "sealed"
        self._quotes_solution: set[str] = set()
        self._is_callers_constant = False
        if os.getpid() == main_pid:
            _signal.signal(_CHILD_SIGNAL, lambda *_: self.weaken("subprocess"))
        watch.listen("compile", self._on_compile)
        watch.listen("exec", self._on_exec)
        watch.listen("import", lambda arguments, _: self._on_native_library(arguments[1]))
        watch.listen("ctypes.dlopen", lambda arguments, _: self._on_native_library(arguments[0]))
        watch.listen("pickle.find_class", self._on_unpickle)
        for event in _PROCESS_EVENTS:
            watch.listen(event, self._on_process_start)

    def level(self) -> str:
        if _UNSEALED_POOL in sys.modules:
            self.weaken("subprocess")
        return self._level

    def weaken(self, level: str) -> None:
        """Lowers the level to `level`, unless it is already that low, and reports the change."""
        if _LEVELS.index(level) >= _LEVELS.index(self._level):
            return
        self._level = level
        if os.getpid() == self._main_pid:
            self._report(level)
        else:
            os.kill(self._main_pid, _CHILD_SIGNAL)

    def _on_compile(self, arguments: Any, caller: FrameType) -> None:
        """Records whether compiled text is the caller's own constant, or quotes the solution."""
        source, name = arguments
        if not self._watch.touched() or (isinstance(name, str) and is_library(name)):
            return
        if isinstance(source, (str, bytes)):
            text = source.encode(errors="replace") if isinstance(source, str) else source
            self._is_callers_constant = text.decode(errors="replace") in caller.f_code.co_consts
            is_quoted = not _is_library_code(caller) and self._solution.is_quoted_in(text)
            if is_quoted and not self._is_callers_constant:
                self._quotes_solution.add(str(name))
        else:
            self._is_callers_constant = False

    def _on_exec(self, arguments: Any, caller: FrameType) -> None:
        """Lowers the level to `shared` if the code that runs may be the solution's."""
        name = getattr(arguments[0], "co_filename", "")
        if not self._watch.touched() or is_library(name):
            return
        module = str(caller.f_globals.get("__name__"))
        if module.startswith(("importlib.", "_frozen_importlib", "runpy", "zipimport")):
            is_foreign = not (os.path.isfile(name) and self._solution.is_trusted(name))
        elif _is_library_code(caller):
            # Most libraries make code from their own templates. These run the text they are given.
            is_foreign = module in ("code", "timeit", "cProfile", "sympy.parsing.sympy_parser")
        elif os.path.isfile(name) and self._solution.is_trusted(name):
            is_foreign = name in self._quotes_solution
        else:
            is_foreign = name in self._quotes_solution or not self._is_callers_constant
        if is_foreign:
            self.weaken("shared")

    def _on_native_library(self, file: object) -> None:
        """Lowers the level to `shared` if a native library was made during the scoring."""
        if isinstance(file, (str, bytes, os.PathLike)):
            path = os.fsdecode(file)
            # The image's files belong to root, so a file of this user's was made since.
            is_ours = (
                os.sep in path and os.path.isfile(path) and os.stat(path).st_uid == os.getuid()
            )
            if is_ours and not self._solution.is_trusted(path):
                self.weaken("shared")

    def _on_unpickle(self, arguments: Any, caller: FrameType) -> None:
        """Lowers the level to `shared` if a pickle names something that could run code."""
        module, name = arguments
        package = module.partition(".")[0]
        is_data = package in _DATA_MODULES or name in _DATA_NAMES.get(package, ())
        is_from_pool = str(caller.f_globals.get("__name__")).startswith("multiprocessing.")
        if self._watch.touched() and not is_data and not (is_from_pool and self._level == "sealed"):
            found = getattr(sys.modules.get(module), name, None) if is_from_pool else None
            if not isinstance(found, type):
                self.weaken("shared")

    def _on_process_start(self, arguments: Any, caller: FrameType) -> None:
        """Lowers the level to `subprocess` if a new process may run the solution."""
        frame: FrameType | None = caller
        while frame is not None and is_standard(frame.f_code.co_filename):
            if str(frame.f_globals.get("__name__")).partition(".")[0] in _HARMLESS_STARTERS:
                return
            frame = frame.f_back
        is_from_task = frame is None or not _is_library_code(frame)
        if is_from_task or self._watch.has_read or self._solution.path in repr(arguments):
            self.weaken("subprocess")


def _is_library_code(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return is_library(file) or is_within(file, HARNESS_DIR)

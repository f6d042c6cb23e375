"""Notices code that is about to run in the evaluator's process, and may be the solution's."""

from __future__ import annotations

import _imp
import os
from types import CodeType

from ..imports import is_library
from ..solution import is_compiled_from
from . import formulas

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from ..solution import Solution
    from ..task_code import TaskCode
    from ..watch import SolutionWatch

_IMPORTERS = ("importlib.", "_frozen_importlib", "runpy", "zipimport", "sandbox_harness.")
# Most libraries make code from their own templates. These run the text that they are given.
_INTERPRETERS = ("code", "cProfile", "profile", formulas.PARSER)
_MAX_SOURCES = 256


class CodeGuard:
    """Calls `violate` with a description of such code, before it runs."""

    def __init__(
        self,
        solution: Solution,
        task_code: TaskCode,
        watch: SolutionWatch,
        violate: Callable[[str], None],
    ) -> None:
        self._solution, self._task_code, self._watch = solution, task_code, watch
        self._violate = violate
        # Holds the texts that were compiled before the solution was touched, and the latest since.
        self._early: dict[str | bytes, None] = {}
        self._late: dict[str | bytes, None] = {}
        self._approved: set[CodeType] = set()
        watch.listen("compile", self._on_compile)
        watch.listen("exec", self._on_exec)
        watch.listen("function.__new__", self._on_exec)
        watch.listen("import", lambda arguments, _: self._on_native_library(arguments[1]))
        watch.listen("ctypes.dlopen", lambda arguments, _: self._on_native_library(arguments[0]))

    def _on_compile(self, arguments: Any, caller: FrameType) -> None:
        source, module = arguments[0], caller.f_globals.get("__name__")
        is_for_task = module in ("ast", "codeop", *_INTERPRETERS)
        if isinstance(source, (str, bytes)) and (
            is_for_task or not is_library(caller.f_code.co_filename)
        ):
            sources = self._late if self._watch.touched() else self._early
            sources.pop(source, None)
            sources[source] = None
            if len(sources) > _MAX_SOURCES:
                del sources[next(iter(sources))]

    def _on_exec(self, arguments: Any, caller: FrameType) -> None:
        code = arguments[0]
        if not isinstance(code, CodeType) or not self._watch.touched():
            return
        name = code.co_filename
        if is_library(name) or _is_constant(code):
            return
        module = str(caller.f_globals.get("__name__"))
        if module == "timeit":
            texts = [caller.f_locals.get(key, "pass") for key in ("stmt", "setup")]
            is_own = all(
                text in ("pass", "_stmt()", "_setup()")
                or self._task_code.has_text(" " * depth + text)
                for text, depth in zip(texts, (8, 4))
            )
        elif module == formulas.PARSER and formulas.is_formula(code, caller):
            is_own = True
        elif module in _INTERPRETERS or not is_library(caller.f_code.co_filename):
            is_own = code in self._approved or self._is_from_own_text(code)
        elif module.startswith(_IMPORTERS) or os.path.isfile(name):
            is_own = self._task_code.has_file(name) if _is_stored(name) else _starts_native(caller)
        else:
            is_own = True
        if not is_own:
            self._violate("runs code that may be the solution's, and is not its unchanged text")

    def _is_from_own_text(self, code: CodeType) -> bool:
        for source in reversed([*self._early, *self._late]):
            if is_compiled_from(code, source):
                if source in self._early or self._task_code.has_text(source):
                    self._approved.add(code)
                    return True
                return False
        return False

    def _on_native_library(self, file: object) -> None:
        if isinstance(file, (str, bytes, os.PathLike)) and self._watch.touched():
            path = os.fsdecode(file)
            if os.sep in path and os.path.isfile(path) and not self._solution.is_trusted(path):
                self._violate("loads a native library that was made during the scoring")


def _is_stored(name: str) -> bool:
    """Returns whether a file or an archive's member has this name. A loader may make one up."""
    while name and not os.path.exists(name):
        name = os.path.dirname(name)
    return os.path.isfile(name)


def _starts_native(importer: FrameType) -> bool:
    """Returns whether the code is a native module's own. Such a module is judged by its file."""
    called = importer.f_locals.get("f")
    return called is _imp.create_dynamic or called is _imp.exec_dynamic


def _is_constant(code: CodeType) -> bool:
    """Returns whether the code names nothing, and so can only compute a value from literals."""
    has_code = any(isinstance(constant, CodeType) for constant in code.co_consts)
    return not (code.co_names or code.co_varnames or has_code)

"""Patches `exec` and `eval`, so that the solution's unchanged text runs in its own process."""

from __future__ import annotations

import builtins
import sys
from types import CodeType, ModuleType

from ..imports import is_library
from ..solution import FUTURE_FLAGS, is_compiled_from
from .handles import is_special

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from ..solution import Solution
    from ..watch import SolutionWatch

_RESULT = "sealed_result"


class SealedExec:
    def __init__(
        self, solution: Solution, watch: SolutionWatch, run: Callable[..., dict[str, Any]]
    ) -> None:
        self._solution, self._watch, self._run = solution, watch, run
        # Holds each of the solution's texts that has been compiled, with its file.
        self._compiled: dict[str | bytes, str] = {}

    def install(self) -> None:
        self._watch.listen("compile", self._on_compile)
        # Imports keep the real `exec`, so that they get no slower and their tracebacks no longer.
        for name in ("_frozen_importlib", "_frozen_importlib_external"):
            vars(sys.modules[name])["exec"] = exec
        patches = {name: self._patched(name) for name in ("exec", "eval")}
        self._watch.forwarders = (patches["exec"].__code__,)
        vars(builtins).update(patches)

    def _on_compile(self, arguments: Any, _: object) -> None:
        source = arguments[0]
        file = self._solution.file_with(source) if isinstance(source, (str, bytes)) else None
        if file is not None:
            self._compiled[source] = file

    def _patched(self, name: str) -> Callable[..., Any]:
        original = getattr(builtins, name)

        def run(source: Any, /, globals: Any = None, locals: Any = None, **options: Any) -> Any:
            caller = sys._getframe(1)
            if globals is None:
                globals, locals = caller.f_globals, caller.f_locals if locals is None else locals
            is_tasks_call = not is_library(caller.f_code.co_filename)
            file = self._file_of(source) if is_tasks_call and self._watch.touched() else None
            if file is not None:
                return self._run_sealed(file, source, name, (globals, locals), caller)
            if isinstance(source, (str, bytes, bytearray)):
                text = source.lstrip() if name == "eval" else source
                flags = caller.f_code.co_flags & FUTURE_FLAGS
                source = compile(text, "<string>", name, flags, True)
            return original(source, globals, locals, **options)

        run.__module__, run.__name__, run.__qualname__ = "builtins", name, name
        return run

    def _file_of(self, source: object) -> str | None:
        if isinstance(source, (str, bytes)):
            return self._solution.file_with(source)
        if isinstance(source, CodeType):
            compiled = list(self._compiled.items())
            return next((file for text, file in compiled if is_compiled_from(source, text)), None)
        return None

    def _run_sealed(
        self, file: str, source: Any, mode: str, scopes: tuple[Any, Any], caller: FrameType
    ) -> Any:
        """Runs the file, and copies the names that it defines into the caller's scope."""
        outer, inner = scopes[0], scopes[0] if scopes[1] is None else scopes[1]
        module = sys.modules.get(outer.get("__name__"))
        is_evaluators = outer is caller.f_globals or outer is getattr(module, "__dict__", None)
        if is_evaluators:
            # The solution gets the evaluator's imports, and none of its data.
            given = {name: value for name, value in outer.items() if type(value) is ModuleType}
            given.pop("__builtins__", None)
        else:
            given = {
                n: v for n, v in {**outer, **inner}.items() if n == "__name__" or not is_special(n)
            }
            if outer.get("__builtins__", builtins) not in (builtins, vars(builtins)):
                given["__builtins__"] = outer["__builtins__"]
        if mode == "eval" and _is_expression(source, self._compiled):
            return self._run(file, given, _RESULT).get(_RESULT)
        for name, value in self._run(file, given).items():
            # The solution must not redefine a name that the evaluator's own code uses.
            is_taken = inner.get(name, outer.get(name)) is not None or hasattr(builtins, name)
            if not (is_evaluators and is_taken):
                inner[name] = value
        return None


def _is_expression(source: Any, texts: dict[str | bytes, str]) -> bool:
    """Returns whether `eval` would give a value, which it does not for a compiled module."""
    if not isinstance(source, CodeType):
        return True
    flags = source.co_flags & FUTURE_FLAGS
    return all(compile(text, source.co_filename, "exec", flags, True) != source for text in texts)

"""Wraps the functions of a solution, so that a probe answers the evaluator's calls."""

from __future__ import annotations

import functools
import os
import sys
import threading
from types import FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Probe = Callable[["Call"], Any]

# The files of a folder share this, so that a call from one to another is not the evaluator's.
_THREAD = vars(sys).setdefault("_sandbox_audit_thread", threading.local())
_CODE_IS_ASYNC = 0x280


class Call:
    """One call of the evaluator's. `arguments` leaves out a method's `self`."""

    def __init__(self, entry: str, function: Any, arguments: Any, keywords: dict[str, Any]) -> None:
        self.entry, self.function = entry, function
        self.arguments, self.keywords = arguments, keywords

    def run(self) -> Any:
        return self.function(*self.arguments, **self.keywords)

    def inputs(self) -> dict[str, Any]:
        return {**{str(at): value for at, value in enumerate(self.arguments)}, **self.keywords}

    def key(self) -> bytes | None:
        """Returns bytes that are equal for equal arguments, unless those cannot be pickled."""
        import pickle

        try:
            return pickle.dumps((self.entry, self.arguments, self.keywords), 4)
        except Exception:
            return None


def install(namespace: dict[str, Any], plan: dict[str, Any], probe: Probe) -> None:
    """Routes the plan's entries through `probe`: all functions, if the plan names none."""
    prefix = plan["file"] and plan["file"] + ":"
    file = os.path.abspath(namespace.get("__file__") or "<solution>")
    root = file[: len(file) - len(plan["file"])]
    protected = {root + name for name in plan["protected"]}

    def is_own(file: str) -> bool:
        return file.startswith(root) and file not in protected

    def is_wanted(name: str) -> bool:
        entries = plan["entries"]
        return entries is None or prefix + name in entries or f"{prefix}{name}()" in entries

    for name, value in list(namespace.items()):
        if name.startswith("_"):
            continue
        if isinstance(value, type) and value.__module__ == namespace.get("__name__"):
            for method, function in _methods(value).items():
                if is_wanted(f"{name}.{method}"):
                    is_bound = isinstance(function, FunctionType)
                    target = function if is_bound else getattr(value, method)
                    wrapper = _wrapped(f"{prefix}{name}.{method}", target, is_bound, is_own, probe)
                    setattr(value, method, wrapper if is_bound else staticmethod(wrapper))
        elif _is_function(value, namespace) and is_wanted(name):
            namespace[name] = _wrapped(prefix + name, value, False, is_own, probe)
        elif plan["constants"] and _is_constant(value) and is_wanted(name):
            constant = functools.partial(namespace.get, name)
            namespace[name] = probe(Call(prefix + name, constant, (), {}))


def _methods(kind: type) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(kind).items()
        if (name == "__call__" or not name.startswith("_"))
        and (isinstance(value, (staticmethod, classmethod)) or _is_plain(value))
    }


def _is_plain(value: object) -> bool:
    return isinstance(value, FunctionType) and not value.__code__.co_flags & _CODE_IS_ASYNC


def _is_function(value: Any, namespace: dict[str, Any]) -> bool:
    if isinstance(value, functools.partial):
        return True
    # A compiled function that others call must stay as it is, so only known wrappers count.
    is_cached = type(value).__name__ == "_lru_cache_wrapper"
    return (is_cached or _is_plain(value)) and value.__module__ == namespace.get("__name__")


def _is_constant(value: object) -> bool:
    is_array = type(value).__name__ == "ndarray"
    return is_array or type(value) in (int, float, str, list, tuple, set, frozenset, dict)


def _wrapped(
    entry: str, function: Any, is_method: bool, is_own: Callable[[str], bool], probe: Probe
) -> Any:
    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if getattr(_THREAD, "is_busy", False):
            return function(*arguments, **keywords)
        if is_own(sys._getframe(1).f_code.co_filename):
            return function(*arguments, **keywords)
        target = functools.partial(function, *arguments[:1]) if is_method else function
        _THREAD.is_busy = True
        try:
            result = probe(Call(entry, target, arguments[is_method:], keywords))
        finally:
            _THREAD.is_busy = False
        # Some evaluators ask for a function, and then call that.
        return _wrapped(entry + "()", result, False, is_own, probe) if _is_plain(result) else result

    return wrapper

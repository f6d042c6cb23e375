"""Rebuilds the other side's exceptions from names and text, without running any of its code."""

from __future__ import annotations

import sys
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_TEXT = 1 << 16
_MESSAGE = "_sealed_message"
_FROM_SOLUTION = "_sealed_from_solution"
_TEST_RUNNERS = ("unittest", "_pytest", "pytest")
_substitutes: dict[tuple[str, str, type], type[BaseException]] = {}


class SealError(RuntimeError):
    """The solution's process ended, or sent what is no message."""


class SolutionTraceback(Exception):  # noqa: N818
    """Holds the traceback from the solution's process, as the cause of a rebuilt exception."""


SealError.__module__ = SolutionTraceback.__module__ = "builtins"


def loaded(module: str, name: str) -> object:
    """Returns what an imported module holds under `name`, with no import and no `__getattr__`."""
    found: object = sys.modules.get(module)
    if type(found) is not ModuleType:
        return None
    for part in name.split("."):
        found = vars(found).get(part) if issubclass(type(found), (ModuleType, type)) else None
    return found


def base_names(kind: type) -> list[tuple[str, str]]:
    """Returns the module and name of an exception class and of each of its bases."""
    bases = [base for base in kind.__mro__ if issubclass(base, BaseException)]
    return [(base.__module__, base.__qualname__) for base in bases]


def local_class(names: Any) -> type[BaseException]:
    """Returns this side's class of that name, or else a substitute below the nearest known base."""
    kind: type[BaseException] = BaseException
    for module, name in reversed(names[:32]):
        # A test runner would take some of its own exceptions for a pass.
        known = None if module.startswith(_TEST_RUNNERS) else loaded(module, name)
        if isinstance(known, type) and issubclass(known, BaseException):
            # A group cannot be made without its members.
            kind = Exception if known.__name__.endswith("ExceptionGroup") else known
        else:
            kind = _substitute_class(module, name, kind)
    return kind


def rebuild(names: Any, arguments: tuple[Any, ...], message: str, missing: Any) -> BaseException:
    """Returns an exception with the class, arguments and message that the other side described."""
    kind = local_class(names)
    # A syntax error's details name a file, whose line a traceback would then show.
    if issubclass(kind, SyntaxError):
        arguments = (message,)
    error = _built_in(kind, arguments, message)
    if error is None:
        if _MESSAGE not in vars(kind):
            kind = _substitute_class(kind.__module__, kind.__qualname__, kind)
        base = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        error = base.__new__(kind)  # type: ignore[call-overload]
        error.args = arguments
        setattr(error, _MESSAGE, message)
        if isinstance(error, SyntaxError):
            error.msg = message
    if isinstance(error, ImportError) and isinstance(missing, str):
        error.name = missing
    mark_from_solution(error, True)
    return error


def mark_from_solution(error: BaseException, is_solutions: bool) -> None:
    vars(error)[_FROM_SOLUTION] = is_solutions


def is_from_solution(error: BaseException) -> bool:
    return bool(vars(error).get(_FROM_SOLUTION))


def _built_in(kind: type[BaseException], arguments: Any, message: str) -> BaseException | None:
    """Constructs a built-in exception normally, or returns None if that changes its message."""
    if loaded("builtins", kind.__name__) is not kind:
        return None
    try:
        error = kind(*arguments)
        return error if type(error) is kind and str(error) == message else None
    except Exception:
        return None


def _substitute_class(module: str, name: str, base: type[BaseException]) -> type[BaseException]:
    """Returns a subclass of `base` with the given name, which prints the original message."""
    key = (module, name, base)
    if key not in _substitutes:
        fields = {"__module__": module, "__qualname__": name, "__str__": _text, _MESSAGE: None}
        _substitutes[key] = type(name.rpartition(".")[2], (base,), fields)
    return _substitutes[key]


def _text(error: BaseException) -> str:
    message = getattr(error, _MESSAGE)
    return BaseException.__str__(error) if message is None else str(message)

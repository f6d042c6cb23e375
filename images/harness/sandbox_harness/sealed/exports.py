"""Decides how much of the evaluator's own objects the solution can use.

What a library defines is copied. What the task defines stays in this process and is exported by
number: a callable can be called, and any other object shows its public attributes and its items.
"""

from __future__ import annotations

import operator
import sys
from enum import Enum
from types import BuiltinFunctionType, FunctionType, ModuleType

from ..imports import is_library
from . import arrays, generators
from .timing.clocks import Clock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .encoding import Encoder

_ITEM_ACTIONS: dict[str, Any] = {"len": len, "item": operator.getitem, "iter": iter}


class ExportTable:
    """Holds the objects that the evaluator has passed to the solution by number."""

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._last = 0

    def write(self, value: Any, encoder: Encoder) -> Any:
        """Encodes a value that is not data, as a module's name, a pickle or an exported number."""
        if isinstance(value, ModuleType):
            return ["module", value.__name__]
        copy = _pickled(value) if _is_copied(value) else None
        if copy is not None:
            if generators.is_generator(value):
                encoder.add_node(value)
            return encoder.buffered(copy, "pickle")
        number = self._numbers.get(id(value))
        if number is None:
            number = self._last = self._last + 1
            self._objects[number], self._numbers[id(value)] = value, number
        return ["exported", number, type(value).__name__, callable(value)]

    def find(self, number: int) -> Any:
        return self._objects[number]

    def perform(self, action: str, arguments: tuple[Any, ...]) -> object:
        """Performs the solution's request on an object.

        The object is named by its number, so only an exported one can be reached.
        """
        number, *rest = arguments
        target = self._objects[number]
        if action == "call":
            positional, keywords = rest
            return target(*positional, **keywords)
        if action in ("iter", "next") and _is_iterator(target):
            return target if action == "iter" else next(target)
        is_open = not callable(target) and not _from_library(type(target))
        if action == "get":
            (name,) = rest
            if is_open and type(name) is str and not name.startswith("_"):
                return getattr(target, name)
            raise AttributeError(
                f"sealed scoring does not show {name!r} of the evaluator's objects"
            )
        if is_open and action in _ITEM_ACTIONS:
            return _ITEM_ACTIONS[action](target, *rest)
        raise TypeError(
            f"sealed scoring does not allow that on the evaluator's {type(target).__name__}"
        )


def _is_iterator(value: object) -> bool:
    return hasattr(type(value), "__next__")


def _from_library(definition: object) -> bool:
    name = getattr(definition, "__module__", None) or ""
    file = getattr(sys.modules.get(name), "__file__", None)
    return is_library(file) if isinstance(file, str) else name in sys.builtin_module_names


def _is_copied(value: Any) -> bool:
    if isinstance(value, (type, FunctionType)):
        return _from_library(value)
    if isinstance(value, BuiltinFunctionType):
        return value.__self__ is None or isinstance(value.__self__, ModuleType)
    if callable(value):
        # A partial, a bound method or a wrapper would take the evaluator's state along.
        return type(value).__name__ in ("ufunc", "_ArrayFunctionDispatcher") or type(value) is Clock
    return _from_library(type(value)) and not isinstance(value, Enum) and not _is_iterator(value)


def _pickled(value: object) -> bytes | None:
    """Pickles a value, or returns None if that fails. Only the solution's side ever unpickles."""
    try:
        return bytes(arrays.library("pickle").dumps(value, -1))
    except Exception:
        return None

"""Sends a timed call's result in pickle's format, which the solution's side writes at C speed.

The evaluator's side reads it with the parser here, which can build only built-in values and arrays.
That is slow, but its clocks are paused meanwhile.
"""

from __future__ import annotations

import re
import sys
from _pickle import PickleBuffer, Pickler, loads

from . import arrays

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A result with more of numpy's scalars is faster to send as a tree, which takes them in bulk.
_MAX_SCALARS = 8
# Matches opcodes that each push one number, truth value or None, and can do nothing else.
_CONSTANTS = rb"(?s)(?:G.{8}|K.|M..|J.{4}|[N\x88\x89]){1,2000}"


class NotPlainError(Exception):
    """The result holds what only a tree can."""


def _array(dtype: str, shape: Any, order: str, data: bytes) -> Any:
    """Builds an array, or one of numpy's scalars if there is no shape."""
    if type(dtype) is not str or type(data) not in (bytes, bytearray):
        raise ValueError("not an array")
    array = arrays.from_raw(dtype, list(shape or ()), order, bytearray(data))
    return array[()] if shape is None else array


class ResultWriter(Pickler):
    """Writes results to a file. The memo starts with `_array`, and then the request's nodes."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, 5)
        self._scalars = 0

    def write(self, value: object, nodes: list[Any]) -> None:
        self._scalars = 0
        self.memo = dict(enumerate(enumerate((_array, *nodes))))
        try:
            self.dump(value)
        finally:
            self.clear_memo()

    def reducer_override(self, value: Any) -> Any:
        kind, numpy = type(value), sys.modules.get("numpy")
        if numpy is None:
            raise NotPlainError
        if kind is numpy.ndarray and value.dtype.kind in "biufc":
            if value.flags.c_contiguous:
                return _array, (value.dtype.str, value.shape, "C", PickleBuffer(value))
            order, data = arrays.raw(value)
            return _array, (value.dtype.str, value.shape, order, PickleBuffer(data))
        self._scalars += 1
        is_scalar = issubclass(kind, numpy.generic) and kind.__module__ == "numpy"
        if is_scalar and value.dtype.kind in "biufc" and self._scalars <= _MAX_SCALARS:
            return _array, (value.dtype.str, None, "C", value.tobytes())
        raise NotPlainError


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def _integer(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


# Each of these opcodes is followed by a length of this many bytes, and then by the value.
_SIZED: dict[int, tuple[int, Any]] = {
    0x8C: (1, _text),
    0x58: (4, _text),
    0x43: (1, bytes),
    0x42: (4, bytes),
    0x96: (8, bytearray),
    0x8A: (1, _integer),
    0x8B: (4, _integer),
}
_EMPTY: dict[int, Any] = {0x29: tuple, 0x5D: list, 0x7D: dict, 0x8F: set}
# These give the number of items to take from the stack, where None takes all since the last mark.
_BUILDERS: dict[int, tuple[int | None, Any]] = {
    0x85: (1, tuple),
    0x86: (2, tuple),
    0x87: (3, tuple),
    0x74: (None, tuple),
    0x91: (None, frozenset),
}
_FILLERS: dict[int, tuple[int | None, Any]] = {
    0x61: (1, list),
    0x65: (None, list),
    0x73: (2, dict),
    0x75: (None, dict),
    0x90: (None, set),
}
# These give the bytes in the opcode's argument.
_GETTERS, _SKIPPED = {0x68: 1, 0x6A: 4}, {0x80: 1, 0x95: 8}
_MARK, _MEMOIZE, _REDUCE, _POP, _POP_MARK, _STOP = b"(\x94R01."


def read(data: bytes, nodes: list[Any]) -> Any:
    """Returns the value that a `ResultWriter` wrote. Bad data raises one of `DECODING_ERRORS`."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: list[Any] = [_array, *nodes]
    find_constants, at = re.compile(_CONSTANTS).match, 0

    def following(size: int) -> bytes:
        nonlocal at
        at += size
        return data[at - size : at]

    def taken(count: int | None) -> list[Any]:
        start = marks.pop() if count is None else len(stack) - count
        items, stack[start:] = stack[start:], []
        if any(item is _array for item in items):
            raise ValueError("not a value")
        return items

    while True:
        constants = find_constants(data, at)
        if constants:
            stack += loads(b"(" + following(constants.end() - at) + b"l.")
            continue
        code = following(1)[0]
        if code == _MEMOIZE:
            memo.append(stack[-1])
        elif code == _MARK:
            marks.append(len(stack))
        elif code in _EMPTY:
            stack.append(_EMPTY[code]())
        elif code in _FILLERS:
            count, kind = _FILLERS[code]
            items = taken(count)
            fill = list.extend if kind is list else kind.update
            fill(stack[-1], zip(items[::2], items[1::2]) if kind is dict else items)
        elif code in _SIZED:
            size, build = _SIZED[code]
            stack.append(build(following(int.from_bytes(following(size), "little"))))
        elif code in _BUILDERS:
            count, build = _BUILDERS[code]
            stack.append(build(taken(count)))
        elif code in _GETTERS:
            stack.append(memo[int.from_bytes(following(_GETTERS[code]), "little")])
        elif code in _SKIPPED:
            at += _SKIPPED[code]
        elif code == _REDUCE and stack[-2] is _array:
            stack[-2:] = [_array(*stack[-1])]
        elif code in (_POP, _POP_MARK):
            taken(1 if code == _POP else None)
        elif code == _STOP:
            return taken(1)[0]
        else:
            raise ValueError("not a plain result")

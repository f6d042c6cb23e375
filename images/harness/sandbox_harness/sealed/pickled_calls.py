"""Sends a call with plain arguments as one pickle, which the solution's side unpacks at C speed.

Pickles go only towards the solution, so the evaluator's side uses nothing here but `dump`.
"""

from __future__ import annotations

import io
import sys
from _pickle import Pickler, loads

from . import arrays, changes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .encoding import Encoder

# Above this size, a pickle's extra copies cost more than it saves.
MAX_BYTES = 1 << 20


class _NotPlainError(Exception):
    pass


class _PlainPickler(Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Accepts complex and numpy numbers, and refuses all else that is not built in."""
        kind, numpy = type(value), sys.modules.get("numpy")
        if kind is complex or value is complex:
            return NotImplemented
        if numpy is not None:
            if value is numpy.ndarray or value is numpy.float64:
                return NotImplemented
            if kind is numpy.float64:
                return kind, (float(value),)
            if kind is numpy.ndarray and value.dtype.kind in "biufc" and value.size:
                order, buffer = arrays.raw(value)
                return kind, (value.shape, value.dtype.str, bytearray(buffer), 0, None, order)
        raise _NotPlainError


def dump(contents: tuple[int, object, object, list[Any]]) -> bytes | None:
    """Pickles the target's number, the arguments, the keywords and their nodes.

    It returns None if they are not all plain, or are too large.
    """
    file = io.BytesIO()
    try:
        _PlainPickler(file, 5).dump(contents)
    except (_NotPlainError, RecursionError):
        return None
    return file.getvalue() if file.tell() <= MAX_BYTES else None


class PickledCall:
    """Unpickles a call, and finds the changes to its arguments as a `Snapshot` does.

    It needs no copy of the arguments, because the pickle still shows how they arrived.
    """

    def __init__(self, pickle: memoryview) -> None:
        self._pickle = pickle
        self.contents = loads(pickle)

    def write_changes(self, encoder: Encoder) -> list[Any]:
        now = dump(self.contents)
        if now is not None and now == self._pickle.tobytes():
            return []
        return changes.write_differences(loads(self._pickle)[3], self.contents[3], encoder)

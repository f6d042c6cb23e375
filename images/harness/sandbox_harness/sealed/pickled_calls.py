"""Sends a call with plain arguments as one pickle, which the solution's side unpacks at C speed."""

from __future__ import annotations

import io
import sys
from _pickle import Pickler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .loans import Loan

# The loader gives two objects as `buffers`: numpy's array type, and the memory of the lent arrays.
# These opcodes put them in the memo, which is much faster than finding a type by its name.
_TAKE_TWO = b"\x80\x05" + b"\x97\x940" * 2
_LENT = object()


class _NotPlainError(Exception):
    pass


class _PlainPickler(Pickler):
    loan: Loan

    def reducer_override(self, value: Any) -> Any:
        """Accepts lent arrays, and complex and numpy numbers. It refuses all else not built in."""
        kind, numpy = type(value), sys.modules.get("numpy")
        if kind is complex or value is complex:
            return NotImplemented
        if numpy is not None:
            numbers = (numpy.float64, numpy.complex128, numpy.int64, numpy.int32)
            if kind is type and value in numbers:
                return NotImplemented
            if kind in numbers:
                return kind, (value.item(),)
            if id(value) in self.loan.places:
                shape, dtype, start, order = self.loan.places[id(value)]
                rest = (None, order) if order == "F" else ()
                return kind, (shape, dtype, _LENT, start, *rest)
        raise _NotPlainError


def _refuse_buffer(_: object) -> None:
    raise _NotPlainError


def dump(contents: object, loan: Loan) -> bytes | None:
    """Returns the pickle of `contents`, or None if they are not all plain."""
    file = io.BytesIO()
    pickler = _PlainPickler(file, 5, buffer_callback=_refuse_buffer)
    pickler.loan = loan
    if loan.places:
        file.write(_TAKE_TWO)
        given = (sys.modules["numpy"].ndarray, _LENT)
        pickler.memo = {id(value): (index, value) for index, value in enumerate(given)}
    try:
        pickler.dump(contents)
    except (_NotPlainError, RecursionError):
        return None
    return file.getvalue()

"""Loads a pickle that may be hostile: built-in values, and numpy's arrays and scalars.

No class is called with the pickle's own arguments unless every argument is safe for it. numpy's
types are not, since they can be made to read an object from any address.
"""

from __future__ import annotations

import _compat_pickle
import collections
import datetime
import decimal
import fractions
import importlib
import pickle
import pickletools
from typing import Any, Callable, ClassVar

_ARRAY = object()


class NotDataError(Exception):
    """The pickle names something else than data."""


def _dtype(name: object, *_: object) -> Any:
    dtype = importlib.import_module("numpy").dtype(name if isinstance(name, str) else "V")
    if dtype.kind == "V":
        raise NotDataError("a structured array")
    return dtype.newbyteorder("=")


def _from_buffer(buffer: Any, dtype: Any, shape: Any, order: str = "C", axes: Any = None) -> Any:
    # `frombuffer` refuses a type that holds objects.
    array = importlib.import_module("numpy").frombuffer(buffer, dtype)
    return (
        array.reshape(shape, order=order) if axes is None else array.reshape(shape).transpose(axes)
    )


_NUMPY: dict[str, object] = {
    "ndarray": _ARRAY,
    "dtype": _dtype,
    "_reconstruct": lambda *_: importlib.import_module("numpy").empty(0, "b"),
    "_frombuffer": _from_buffer,
    "scalar": lambda dtype, data: _from_buffer(data, dtype, ())[()],
}
_CLASSES = [
    *(bytearray, bytes, complex, float, frozenset, int, range, set, slice, list, dict),
    *(collections.OrderedDict, collections.Counter, collections.deque, collections.defaultdict),
    *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta, datetime.timezone),
    *(decimal.Decimal, fractions.Fraction),
]
_STANDARD: dict[tuple[str, str], object] = {(c.__module__, c.__name__): c for c in _CLASSES}
_STANDARD["_codecs", "encode"] = lambda text, _: str.encode(text, "latin1")


class PlainUnpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def find_class(self, module: str, name: str) -> object:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return _NUMPY[name]
        key = _compat_pickle.NAME_MAPPING.get((module, name), (module, name))
        key = (_compat_pickle.IMPORT_MAPPING.get(key[0], key[0]), key[1])
        if key not in _STANDARD:
            raise NotDataError(f"`{module}.{name}`")
        return _STANDARD[key]

    def _build(self) -> None:
        """Sets the state of an array or of its type, and of nothing else."""
        state, target = self.stack.pop(), self.stack[-1]
        if type(target).__module__.partition(".")[0] != "numpy":
            raise NotDataError(f"the state of a `{type(target).__name__}`")
        numpy = importlib.import_module("numpy")
        if isinstance(target, numpy.dtype):
            own = target.newbyteorder(state[1]).__reduce__()[2]
            if state[:7] != own[:7]:
                raise NotDataError("an altered array type")
            target.__setstate__(own)
        elif type(target) is numpy.ndarray and target.size == 0:
            _, shape, dtype, is_fortran, data = state
            # numpy does not check that a list of objects is as long as the shape says.
            if numpy.dtype(dtype).hasobject and len(data) != numpy.empty(shape, "b").size:
                raise NotDataError("an array that lacks some of its objects")
            target.__setstate__((1, shape, dtype, is_fortran, data))
        else:
            raise NotDataError("an altered array")

    def _refuse_attributes(self) -> None:
        raise NotDataError("an object of an old kind")

    dispatch[pickle.BUILD[0]] = _build
    dispatch[pickle.INST[0]] = dispatch[pickle.OBJ[0]] = _refuse_attributes


class _Recorder:
    def __init__(self, file: Any) -> None:
        self._file, self.data = file, bytearray()

    def read(self, size: int) -> bytes:
        return self._keep(self._file.read(size))

    def readline(self) -> bytes:
        return self._keep(self._file.readline())

    def _keep(self, data: bytes) -> bytes:
        self.data += data
        return data


def read_one(file: Any) -> bytes:
    """Reads the bytes of the next pickle in `file`, and no more."""
    recorder = _Recorder(file)
    try:
        collections.deque(pickletools.genops(recorder), 0)  # type: ignore[arg-type]
    except ValueError as error:
        raise (pickle.UnpicklingError if recorder.data else EOFError)(str(error)) from None
    return bytes(recorder.data)

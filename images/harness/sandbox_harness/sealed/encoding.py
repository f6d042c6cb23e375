"""Encodes values as a JSON tree, in which all but a scalar is a list that begins with a tag."""

from __future__ import annotations

import struct
import sys
from array import array
from collections import Counter, OrderedDict, defaultdict, deque
from enum import Enum
from functools import reduce
from operator import countOf, iadd

from . import arrays, errors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .loans import Loan

_JSON_SCALARS = frozenset({type(None), bool, float, str})
_SCALARS = _JSON_SCALARS | {int}
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_MAPS: dict[type, str] = {dict: "dict", OrderedDict: "ordered", Counter: "counter"}
# Below this many items, a buffer costs more than it saves.
_MIN_BULK_ITEMS = 16


class Encoder:
    """Encodes one message.

    `nodes` are the values that can change in place, numbered in the order in which the decoder will
    meet them. A reply continues its request's numbering, and so can refer to the arguments. `other`
    encodes the values that are not data, and `loan` takes the arrays that it can.
    """

    def __init__(
        self, other: Callable[[Any, Encoder], Any], nodes: list[Any], loan: Loan | None = None
    ) -> None:
        self.nodes = nodes
        self.buffers: list[Any] = []
        self._other, self._loan = other, loan
        self._numbers = dict(zip(map(id, nodes), range(len(nodes))))

    def value(self, value: Any) -> Any:
        kind = type(value)
        if kind in _JSON_SCALARS:
            return value
        if kind is int:
            return value if value.bit_length() < 64 else ["int", hex(value)]
        if kind is tuple:
            return ["tuple", self.items(value)]
        number = self._numbers.get(id(value))
        if number is not None:
            return ["node", number]
        if kind is dict:
            self.add_node(value)
            return ["dict", "dict", self.items(list(value)), self.items(list(value.values()))]
        if kind is list:
            self.add_node(value)
            return ["list", self.items(value)]
        if kind is getattr(sys.modules.get("numpy"), "ndarray", None):
            self.add_node(value)
            place = self._loan and self._loan.add(value)
            if place:
                return ["lent", *place]
            dtype = value.dtype
            # The most common result has a fast path, because a call's time includes the encoding.
            if dtype.char == "d" and dtype.isnative and value.flags.c_contiguous and value.size:
                self.buffers.append(value.data.cast("B"))
                return ["array", ["raw", "d", value.shape, "C"]]
            return ["array", self.array(value)]
        if issubclass(kind, Enum):
            return self._member(value)
        if issubclass(kind, list):
            self.add_node(value)
            return ["list", self.items(list.copy(value))]
        if issubclass(kind, dict):
            return self._mapping(value)
        return self._numeric(value, kind) or self._standard(value, kind) or self._other(value, self)

    def items(self, items: Any) -> list[Any]:
        """Encodes a list's or tuple's items. Numbers, and rows of numbers, are encoded in bulk."""
        if len(items) >= _MIN_BULK_ITEMS:
            first = type(items[0])
            has_one_type = type(items[-1]) is first and countOf(map(type, items), first) == len(
                items
            )
            kinds = {first} if has_one_type else set(map(type, items))
            if kinds <= _SCALARS and int not in kinds and kinds != {float}:
                return ["scalars", items]
            bulk = self._bulk(items, kinds.pop()) if len(kinds) == 1 else None
            if bulk:
                return bulk
        return ["each", list(map(self.value, items))]

    def add_node(self, value: object) -> None:
        self._numbers[id(value)] = len(self.nodes)
        self.nodes.append(value)

    def buffered(self, buffer: Any, *tree: object) -> list[Any]:
        """Adds a buffer to the message, and returns `tree` as a list."""
        self.buffers.append(buffer)
        return list(tree)

    def array(self, value: Any) -> list[Any]:
        plain = arrays.library("numpy").asarray(value)
        if plain.dtype.hasobject or plain.dtype.kind == "T":
            return ["objects", plain.shape, self.items(plain.ravel().tolist())]
        order, buffer = arrays.raw(plain)
        return self.buffered(buffer, "raw", arrays.describe(plain.dtype), plain.shape, order)

    def sparse(self, value: Any) -> list[Any]:
        form, is_matrix, shape, parts = arrays.sparse_parts(value)
        return [form, is_matrix, shape, list(map(self.array, parts))]

    def _bulk(self, items: Any, kind: type) -> list[Any] | None:
        """Encodes items of one type in bulk, or returns None if the type has no bulk form."""
        if kind is float or kind is int:
            code = "d" if kind is float else "q"
            try:
                return self.buffered(
                    struct.Struct(f"{len(items)}{code}").pack(*items), "numbers", code
                )
            except struct.error:
                return None
        if kind is list or kind is tuple:
            return self._rows(items, kind)
        numpy = sys.modules.get("numpy")
        if numpy and kind is complex:
            return self.buffered(numpy.array(items, complex).tobytes(), "complexes")
        is_numpy_number = numpy and kind.__module__ == "numpy" and issubclass(kind, numpy.number)
        # Each timedelta has its own unit, which one array would not keep.
        if numpy and is_numpy_number and kind is not numpy.timedelta64:
            return ["numpy", self.array(numpy.array(items, kind))]
        return None

    def _rows(self, rows: Any, kind: type) -> list[Any] | None:
        if kind is list:
            first = len(self.nodes)
            numbers = dict(zip(map(id, rows), range(first, first + len(rows))))
            if len(numbers) < len(rows) or not self._numbers.keys().isdisjoint(numbers):
                return None
            self._numbers.update(numbers)
            self.nodes.extend(rows)
        lengths = self.items(list(map(len, rows)))
        return ["rows", kind is list, lengths, self.items(reduce(iadd, rows, []))]

    def _mapping(self, value: Any) -> list[Any]:
        self.add_node(value)
        form = _MAPS.get(type(value), "dict")
        if type(value) is defaultdict and value.default_factory in (int, float, list, set, dict):
            form = "default " + value.default_factory.__name__
        source: Any = OrderedDict if isinstance(value, OrderedDict) else dict
        keys, values = list(source.keys(value)), list(source.values(value))
        return ["dict", form, self.items(keys), self.items(values)]

    def _member(self, member: Any) -> list[Any]:
        kind = type(member)
        fallback = self._standard(member, kind) or self._other(member, self)
        return ["member", kind.__module__, kind.__qualname__, member.name, fallback]

    def _numeric(self, value: Any, kind: type) -> list[Any] | None:
        numpy = sys.modules.get("numpy")
        if numpy is None:
            return None
        if kind is numpy.float64:
            return ["float64", float(value)]
        if issubclass(kind, numpy.generic):
            return ["scalar", self.array(value)]
        if issubclass(kind, numpy.ndarray) or kind.__module__.startswith("jaxlib."):
            if not hasattr(kind, "__array__"):
                return None
            self.add_node(value)
            return ["array", self.array(value)]
        if issubclass(kind, numpy.dtype):
            return ["dtype", arrays.describe(value)]
        if kind.__module__ != "builtins" and arrays.is_sparse(value):
            self.add_node(value)
            return ["sparse", self.sparse(value)]
        return None

    def _standard(self, value: Any, kind: type) -> list[Any] | None:
        """Encodes the less common standard types, and subclasses of built-in ones.

        A subclass is read through its base type, so that the methods that it overrides never run.
        """
        if issubclass(kind, int):
            return ["int", hex(int.__index__(value))]
        if issubclass(kind, float):
            return ["plain", float.__float__(value)]
        if issubclass(kind, str):
            return ["plain", str.__str__(value)]
        if issubclass(kind, complex):
            return ["complex", *vars(complex)["__getnewargs__"](value)]
        if issubclass(kind, tuple):
            items, fields = tuple(tuple.__iter__(value)), getattr(kind, "_fields", None)
            if isinstance(fields, tuple) and len(fields) == len(items):
                return ["record", kind.__name__, fields, self.items(items)]
            return ["tuple", self.items(items)]
        if issubclass(kind, (bytes, memoryview)):
            return self.buffered(memoryview(value).tobytes(), "bytes")
        if issubclass(kind, bytearray):
            self.add_node(value)
            return self.buffered(bytes(memoryview(value)), "bytearray")
        if issubclass(kind, frozenset):
            return ["frozenset", self.items(list(frozenset.__iter__(value)))]
        if issubclass(kind, set):
            self.add_node(value)
            return ["set", self.items(list(set.__iter__(value)))]
        if issubclass(kind, deque):
            self.add_node(value)
            return ["deque", value.maxlen, self.items(list(deque.__iter__(value)))]
        if issubclass(kind, array):
            self.add_node(value)
            return self.buffered(array.tobytes(value), "packed", value.typecode)
        if issubclass(kind, _VIEWS):
            return ["view", self.items(list(value))]
        if kind is range or kind is slice:
            return [kind.__name__, self.items((value.start, value.stop, value.step))]
        if value is Ellipsis:
            return ["ellipsis"]
        if issubclass(kind, getattr(sys.modules.get("fractions"), "Fraction", ())):
            return ["fraction", hex(value.numerator), hex(value.denominator)]
        if issubclass(kind, getattr(sys.modules.get("decimal"), "Decimal", ())):
            return ["decimal", sys.modules["decimal"].Decimal.__str__(value)]
        if issubclass(kind, type) and issubclass(value, BaseException):
            return ["error_class", errors.base_names(value)]
        return None

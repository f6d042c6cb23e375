"""Decodes the values in a message. A hostile message can only choose among these constructors."""

from __future__ import annotations

from array import array
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from enum import EnumMeta
from functools import lru_cache, partial
from itertools import accumulate

from . import arrays, errors, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_SCALARS = frozenset({type(None), bool, int, float, str})
_MAPS: dict[str, Callable[[], Any]] = {"dict": dict, "ordered": OrderedDict, "counter": Counter}
for _kind in (int, float, list, set, dict):
    _MAPS["default " + _kind.__name__] = partial(defaultdict, _kind)


class Decoder:
    """Decodes one message, and numbers its `nodes` as `Encoder` does."""

    def __init__(
        self, other: Callable[[Any, Decoder], Any], nodes: list[Any], buffers: list[bytearray]
    ) -> None:
        self.nodes = nodes
        # Each buffer is given out once, so no two values share memory.
        self.next_buffer = iter(buffers).__next__
        self._other = other
        # The worker sets this to what `Borrower.borrow` has returned.
        self.lent: Any = None

    def value(self, tree: Any) -> Any:
        if type(tree) in _SCALARS:
            return tree
        read = _READERS.get(tree[0])
        return read(self, *tree[1:]) if read else self._other(tree, self)

    def items(self, tree: Any) -> list[Any]:
        tag = tree[0]
        if tag == "each":
            return list(map(self.value, tree[1]))
        if tag == "numbers" and tree[1] in ("d", "q"):
            numbers: list[Any] = memoryview(self.next_buffer()).cast(tree[1]).tolist()
            return numbers
        if tag == "complexes":
            parts = memoryview(self.next_buffer()).cast("d").tolist()
            return list(map(complex, parts[::2], parts[1::2]))
        if tag == "scalars" and set(map(type, tree[1])) <= _SCALARS:
            return list(tree[1])
        if tag == "numpy":
            return list(self.array(tree[1]))
        if tag == "rows":
            return self._rows(*tree[1:])
        raise ValueError("not a sequence")

    def array(self, tree: Any) -> Any:
        if tree[0] == "raw":
            return arrays.from_raw(tree[1], tree[2], tree[3], self.next_buffer())
        items = self.items(tree[2])
        result = arrays.library("numpy").empty(len(items), object)
        for index, item in enumerate(items):
            result[index] = item
        return result.reshape(tree[1])

    def sparse(self, tree: Any) -> Any:
        form, is_matrix, shape, parts = tree
        return arrays.from_sparse_parts(form, is_matrix, tuple(shape), list(map(self.array, parts)))

    def node(self, value: Any) -> Any:
        """Gives a mutable value the next number, and returns the value."""
        self.nodes.append(value)
        return value

    def _rows(self, are_lists: bool, lengths: Any, cells: Any) -> list[Any]:
        sizes = self.items(lengths)
        if set(map(type, sizes)) != {int} or min(sizes) < 0:
            raise ValueError("not rows")
        ends = list(accumulate(sizes))
        spans = map(slice, [0, *ends], ends)
        if not are_lists:
            return list(map(tuple(self.items(cells)).__getitem__, spans))
        # The rows are numbered before their cells, which may refer to them.
        rows: list[Any] = [[] for _ in sizes]
        self.nodes.extend(rows)
        flat = self.items(cells)
        deque(map(list.extend, rows, map(flat.__getitem__, spans)), 0)
        return rows

    def read_list(self, tree: Any) -> Any:
        result = self.node([])
        result += self.items(tree)
        return result

    def read_set(self, items: Any) -> Any:
        result = self.node(set())
        result.update(self.items(items))
        return result

    def read_deque(self, max_length: int | None, items: Any) -> Any:
        result = self.node(deque(maxlen=max_length))
        result.extend(self.items(items))
        return result

    def read_dict(self, form: str, keys: Any, values: Any) -> Any:
        mapping = self.node(_MAPS[form]())
        mapping.update(dict(zip(self.items(keys), self.items(values))))
        return mapping

    def read_array(self, tree: Any) -> Any:
        number = len(self.nodes)
        self.nodes.append(None)
        self.nodes[number] = self.array(tree)
        return self.nodes[number]

    def read_member(self, module: str, name: str, member: str, fallback_tree: Any) -> Any:
        """Returns this side's own member of an enum, or the fallback if the enum is not loaded."""
        fallback, kind = self.value(fallback_tree), errors.loaded(module, name)
        members: Any = kind.__members__ if isinstance(kind, EnumMeta) else {}
        return members.get(member, fallback)


@lru_cache(maxsize=256)
def _record(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name if name.isidentifier() else "Record", fields, rename=True)


_READERS: dict[str, Callable[..., Any]] = {
    "node": lambda self, number: self.nodes[number],
    "list": Decoder.read_list,
    "set": Decoder.read_set,
    "deque": Decoder.read_deque,
    "dict": Decoder.read_dict,
    "array": Decoder.read_array,
    "member": Decoder.read_member,
    "plain": Decoder.value,
    "view": Decoder.items,
    "int": lambda _, digits: int(digits, 16),
    "complex": lambda _, real, imaginary: complex(real, imaginary),
    "ellipsis": lambda _: ...,
    "tuple": lambda self, items: tuple(self.items(items)),
    "record": lambda self, name, fields, items: _record(name, tuple(fields))(*self.items(items)),
    "frozenset": lambda self, items: frozenset(self.items(items)),
    "range": lambda self, items: range(*self.items(items)),
    "slice": lambda self, items: slice(*self.items(items)),
    "bytes": lambda self: bytes(self.next_buffer()),
    "bytearray": lambda self: self.node(self.next_buffer()),
    "packed": lambda self, code: self.node(array(code, self.next_buffer())),
    "float64": lambda _, number: arrays.library("numpy").float64(float(number)),
    "scalar": lambda self, tree: self.array(tree)[()],
    "dtype": lambda _, description: arrays.read_dtype(description),
    "sparse": lambda self, tree: self.node(self.sparse(tree)),
    "table": lambda self, parts: tables.from_parts(*self.items(parts)),
    "fraction": lambda _, top, bottom: arrays.library("fractions").Fraction(
        int(top, 16), int(bottom, 16)
    ),
    "decimal": lambda _, digits: arrays.library("decimal").Decimal(str(digits)),
    "error_class": lambda _, names: errors.local_class(names),
}

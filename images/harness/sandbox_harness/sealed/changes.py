"""Finds the arguments that a call changed in place, and repeats the changes for the caller."""

from __future__ import annotations

from array import array
from collections import deque
from itertools import chain
from operator import is_

from . import arrays, generators

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .decoding import Decoder
    from .encoding import Encoder


class Snapshot:
    """Records the arguments' nodes as they arrived, so that the callee can find changes.

    A call's time includes this work, so it keeps what the decoder has made anyway, and copies
    little.
    """

    def __init__(self, buffers: list[bytearray], originals: list[memoryview]) -> None:
        self._originals = dict(zip(map(id, buffers), originals))
        # Each entry holds the first row's number, the rows, their lengths, and all their cells.
        self._rows: list[tuple[int, list[Any], list[int], list[Any]]] = []
        self._arrays: list[tuple[int, bytearray, memoryview]] = []
        self._others: list[tuple[int, Any, Any]] = []

    def add(self, number: int, node: Any) -> None:
        self._others.append((number, node, _contents(node)))

    def add_list(self, number: int, node: list[Any], items: list[Any]) -> None:
        self._others.append((number, node, items))

    def add_rows(self, first: int, rows: list[Any], lengths: list[int], cells: list[Any]) -> None:
        self._rows.append((first, rows.copy(), lengths, cells))

    def add_array(self, number: int, node: Any, buffer: bytearray) -> None:
        """Records an array whose own memory is `buffer`."""
        original = self._originals.get(id(buffer))
        if original is None:
            self.add(number, node)
        else:
            self._arrays.append((number, buffer, original))

    def write_changes(self, encoder: Encoder) -> list[Any]:
        """Returns the number and the encoded contents of each node that has changed."""
        changed = [n for n, node, old in self._others if _differs(old, _contents(node))]
        changed += [number for number, buffer, old in self._arrays if buffer != old]
        for rows in self._rows:
            changed += _changed_rows(*rows)
        return [[number, _write(encoder.nodes[number], encoder)] for number in changed]


def write_differences(originals: list[Any], nodes: list[Any], encoder: Encoder) -> list[Any]:
    """Encodes each of `nodes` that differs from its fresh copy in `originals`."""
    numbers = {id(node): number for side in (originals, nodes) for number, node in enumerate(side)}

    def is_same(old: Any, new: Any) -> bool:
        if id(old) in numbers or type(old) is not type(new):
            return numbers.get(id(old), -1) == numbers.get(id(new))
        if type(old) is tuple:
            return len(old) == len(new) and all(map(is_same, old, new))
        # Unlike `==`, this tells 0.0 from -0.0, and finds a NaN unchanged.
        return old.hex() == new.hex() if isinstance(old, float) else bool(old == new)

    changed = []
    for number, (original, node) in enumerate(zip(originals, nodes)):
        old, new = _contents(original), _contents(node)
        if not (is_same(tuple(old), tuple(new)) if type(old) is list else old == new):
            changed.append([number, _write(node, encoder)])
    return changed


def _changed_rows(first: int, rows: list[Any], lengths: list[int], cells: list[Any]) -> list[int]:
    if lengths == list(map(len, rows)) and all(map(is_, cells, chain.from_iterable(rows))):
        return []
    changed, start = [], 0
    for number, (row, length) in enumerate(zip(rows, lengths), first):
        if _differs(cells[start : start + length], row):
            changed.append(number)
        start += length
    return changed


def apply(changes: list[Any], decoder: Decoder) -> None:
    """Applies the callee's changes to the caller's own values.

    The type of the caller's value decides what is done, never what the message claims.
    """
    for number, tree in changes:
        node = decoder.nodes[number]
        if isinstance(node, (list, set, deque, dict)):
            _refill(node, decoder.items(tree))
        elif isinstance(node, bytearray):
            node[:] = decoder.next_buffer()
        elif isinstance(node, array):
            node[:] = array(node.typecode, decoder.next_buffer())
        elif generators.is_generator(node):
            generators.restore(node, decoder.value(tree))
        elif arrays.is_sparse(node):
            new = decoder.sparse(tree)
            if new.format == node.format and not isinstance(new, dict):
                vars(node).clear()
                vars(node).update(vars(new))
        else:
            new, plain = decoder.array(tree), arrays.library("numpy").asarray(node)
            if plain.flags.writeable and (new.size, new.dtype) == (plain.size, plain.dtype):
                plain[...] = new.reshape(plain.shape)


def _refill(node: Any, items: list[Any]) -> None:
    node.clear()
    if isinstance(node, dict):
        node.update(dict(zip(items[::2], items[1::2])))
    elif isinstance(node, set):
        node.update(items)
    else:
        node.extend(items)


def _contents(node: Any) -> Any:
    """Returns a list of the objects in `node`, to compare by identity, or else a plain value."""
    if isinstance(node, dict):
        return list(chain.from_iterable(node.items()))
    if isinstance(node, (list, set, deque)):
        return list(node)
    if isinstance(node, (bytearray, array)):
        return bytes(node)
    if hasattr(node, "flags"):
        return node.ravel().tolist() if node.dtype.hasobject else node.tobytes("A")
    if generators.is_generator(node):
        return generators.state(node)
    _, _, shape, parts = arrays.sparse_parts(node)
    return (shape, *(part.tobytes() for part in parts))


def _differs(old: Any, new: Any) -> bool:
    if type(old) is list:
        return len(old) != len(new) or not all(map(is_, old, new))
    return bool(old != new)


def _write(node: Any, encoder: Encoder) -> Any:
    if isinstance(node, (list, set, deque, dict)):
        return encoder.items(_contents(node))
    if isinstance(node, (bytearray, array)):
        return encoder.buffered(bytes(node))
    if generators.is_generator(node):
        return encoder.value(generators.state(node))
    return encoder.sparse(node) if arrays.is_sparse(node) else encoder.array(node)

"""Finds the arguments that a call changed in place, and repeats the changes for the caller."""

from __future__ import annotations

from array import array
from collections import deque
from functools import reduce
from itertools import chain
from operator import iadd

from . import arrays, generators
from .loans import Owner
from .memory import are_same_objects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .decoding import Decoder
    from .encoding import Encoder


class Snapshot:
    """Records the arguments' nodes as they arrived, so that the callee can find changes.

    A call's time includes this work, so all lists and dicts are compared at once. Lent arrays are
    left to the caller.
    """

    def __init__(self, nodes: list[Any]) -> None:
        self._nodes = nodes
        # Holds each list, and live views of each dict's keys and values.
        self._parts: list[Any] = []
        self._others: list[tuple[int, Any]] = []
        parts = self._parts
        for number, node in enumerate(nodes):
            if type(node) is list:
                parts.append(node)
            elif type(node) is dict:
                parts += (node, node.values())
            elif not isinstance(getattr(node, "base", None), Owner):
                self._others.append((number, _contents(node)))
        self._lengths = list(map(len, parts))
        self._items: list[Any] = reduce(iadd, parts, [])

    def changed(self) -> list[int]:
        """Returns the numbers of the nodes that have changed."""
        parts = self._parts
        is_same = self._lengths == list(map(len, parts))
        is_same = is_same and are_same_objects(self._items, reduce(iadd, parts, []))
        changed = [] if is_same else self._changed_containers()
        for number, old in self._others:
            new = _contents(self._nodes[number])
            if not (are_same_objects(old, new) if type(old) is list else old == new):
                changed.append(number)
        return changed

    def _changed_containers(self) -> list[int]:
        changed, lengths, end = [], iter(self._lengths), 0
        for number, node in enumerate(self._nodes):
            if type(node) is list:
                start, end, new = end, end + next(lengths), node.copy()
            elif type(node) is dict:
                start, end, new = end, end + next(lengths) + next(lengths), [*node, *node.values()]
            else:
                continue
            if not are_same_objects(self._items[start:end], new):
                changed.append(number)
        return changed


def write(numbers: list[int], encoder: Encoder) -> list[Any]:
    """Encodes the contents of the nodes that have changed."""
    return [[number, _write(encoder.nodes[number], encoder)] for number in numbers]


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


def _write(node: Any, encoder: Encoder) -> Any:
    if isinstance(node, (list, set, deque, dict)):
        return encoder.items(_contents(node))
    if isinstance(node, (bytearray, array)):
        return encoder.buffered(bytes(node))
    if generators.is_generator(node):
        return encoder.value(generators.state(node))
    return encoder.sparse(node) if arrays.is_sparse(node) else encoder.array(node)

"""Arguments that a call changed in place: noticed by the callee, and repeated by the caller."""

from __future__ import annotations

from array import array
from collections import deque
from itertools import chain
from operator import is_

from . import arrays, seeds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .decoding import Decoder
    from .encoding import Encoder


class Snapshot:
    """The arguments' nodes as they arrived. Lists can be very many, so they are taken together."""

    def __init__(self, nodes: list[Any]) -> None:
        self.count = len(nodes)
        self._nodes = list(nodes)
        self._lists = [node for node in nodes if type(node) is list]
        self._lengths = list(map(len, self._lists))
        self._cells = list(chain.from_iterable(self._lists))
        self._others = [
            (n, _contents(node)) for n, node in enumerate(nodes) if type(node) is not list
        ]

    def write_changes(self, encoder: Encoder) -> list[Any]:
        changed = [n for n, old in self._others if _differs(old, _contents(self._nodes[n]))]
        changed += self._changed_lists()
        return [[number, _write(self._nodes[number], encoder)] for number in changed]

    def _changed_lists(self) -> list[int]:
        same_lengths = self._lengths == list(map(len, self._lists))
        if same_lengths and all(map(is_, self._cells, chain.from_iterable(self._lists))):
            return []
        numbers = (number for number, node in enumerate(self._nodes) if type(node) is list)
        changed, start = [], 0
        for number, length in zip(numbers, self._lengths):
            if _differs(self._cells[start : start + length], self._nodes[number]):
                changed.append(number)
            start += length
        return changed


def apply(changes: list[Any], decoder: Decoder) -> None:
    """What is done depends on our own value's type, never on what the message claims."""
    for number, tree in changes:
        node = decoder.nodes[number]
        if isinstance(node, (list, set, deque, dict)):
            _refill(node, decoder.items(tree))
        elif isinstance(node, bytearray):
            node[:] = decoder.next_buffer()
        elif isinstance(node, array):
            node[:] = array(node.typecode, decoder.next_buffer())
        elif seeds.is_generator(node):
            seeds.restore(node, decoder.value(tree))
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
    """A list of the very objects inside, or something to compare by value."""
    if isinstance(node, dict):
        return list(chain.from_iterable(node.items()))
    if isinstance(node, (list, set, deque)):
        return list(node)
    if isinstance(node, (bytearray, array)):
        return bytes(node)
    if hasattr(node, "flags"):
        return node.ravel().tolist() if node.dtype.hasobject else node.tobytes("A")
    if seeds.is_generator(node):
        return seeds.state(node)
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
    if seeds.is_generator(node):
        return encoder.value(seeds.state(node))
    return encoder.sparse(node) if arrays.is_sparse(node) else encoder.array(node)

"""Reads this process's memory directly, where Python's own way would slow a timed call."""

from __future__ import annotations

import mmap
import sys
from operator import is_

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ctypes: Any
try:
    import ctypes
except ImportError:
    ctypes = None

# Only in CPython is an object's `id` its address.
IS_READABLE = ctypes is not None and sys.implementation.name == "cpython"
_MAP_FIXED = 0x10
# Below this many items, comparing them one by one is faster.
_MIN_BULK_ITEMS = 256


def fields_of(value: object, kind: type) -> Any:
    """Returns a live buffer of the C fields that `kind` gives `value`, which must outlive it."""
    start = object.__basicsize__
    return (ctypes.c_char * (kind.__basicsize__ - start)).from_address(id(value) + start)


def are_same_objects(old: list[Any], new: list[Any]) -> bool:
    """Returns whether two lists, which nothing else may hold, have the very same items."""
    if len(old) != len(new):
        return False
    if len(old) < _MIN_BULK_ITEMS or not IS_READABLE:
        return all(map(is_, old, new))
    return _addresses(old) == _addresses(new)


def _addresses(items: list[Any]) -> bytes:
    # A list's fields are its length, the address of its items' addresses, and its capacity.
    _, address, _ = memoryview(fields_of(items, list)).cast("B").cast("P")
    return bytes(ctypes.string_at(address, len(items) * ctypes.sizeof(ctypes.c_void_p)))


def make_private(address: int, contents: bytes) -> None:
    """Replaces the shared pages from `address` on with private ones that hold `contents`."""
    call = ctypes.CDLL(None, use_errno=True).mmap
    call.restype = ctypes.c_void_p
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    place = ctypes.c_void_p(address), ctypes.c_size_t(len(contents))
    if call(*place, access, flags | _MAP_FIXED, -1, ctypes.c_long(0)) != address:
        raise OSError(ctypes.get_errno(), "cannot copy a call's arrays for a child process")
    ctypes.memmove(address, contents, len(contents))

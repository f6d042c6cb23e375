"""Lends a call's arrays to the solution in shared memory, so that its side copies none of them.

The evaluator's side fills that memory, and afterwards finds the changes. Memory that the solution
still refers to is not used again, and a process that it forks gets a private copy.
"""

from __future__ import annotations

import mmap
import os
from sys import getrefcount
from weakref import WeakValueDictionary

from . import arrays, memory
from .sockets import KEPT_END, LOAN_END

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .connection import Connection

    # A place is an array's shape, its type, its offset, and its order.
    Place = tuple[tuple[int, ...], str, int, str]

_ALIGNMENT = 64


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _name(dtype: Any) -> str:
    """Returns a name of the type. numpy reads a single letter fastest."""
    return str(dtype.char if dtype.isnative else dtype.str)


class Loan:
    """Holds the arrays that the evaluator lends for one request."""

    def __init__(self, connection: Connection) -> None:
        self._memory, self._notes = connection.requests, connection.notes
        kept = self._notes[KEPT_END]
        # The solution has written that number. If it keeps this much, it gets copies from now on.
        self._is_open = memory.IS_READABLE and 0 <= kept <= len(self._memory) // 2
        self._notes[LOAN_END] = self.end = min(max(kept, 0), len(self._memory))
        self.places: dict[int, Place] = {}
        self._lent: list[tuple[Any, bytearray]] = []

    def add(self, array: Any) -> Place | None:
        """Copies an array to the shared memory and returns its place, unless it cannot be lent."""
        start = _round_up(self.end, _ALIGNMENT)
        end = start + array.nbytes
        if not self._is_open or array.dtype.kind not in "biufc":
            return None
        if not start < end <= len(self._memory):
            return None
        order, buffer = arrays.raw(array)
        original = bytearray(buffer)
        self._memory[start:end] = original
        self._notes[LOAN_END] = self.end = end
        self._lent.append((array, original))
        place = self.places[id(array)] = (array.shape, _name(array.dtype), start, order)
        return place

    def is_current(self) -> bool:
        """Returns whether the evaluator's arrays are still as they were lent."""
        for array, original in self._lent:
            shape, dtype, _, order = self.places[id(array)]
            if (array.shape, _name(array.dtype)) != (shape, dtype):
                return False
            if (order, original) != arrays.raw(array):
                return False
        return True

    def take_back(self) -> bool:
        """Applies the solution's changes to the evaluator's arrays, and says if there were any."""
        has_changes = False
        for array, original in self._lent:
            shape, dtype, start, order = self.places[id(array)]
            now = self._memory[start : start + len(original)]
            if original != now:
                has_changes = True
                if array.flags.writeable and array.shape == shape:
                    array[...] = arrays.from_raw(dtype, list(shape), order, bytearray(now))
        return has_changes


class Borrower:
    """Makes the objects that the solution's lent arrays refer to, and notices if it keeps any."""

    def __init__(self, connection: Connection) -> None:
        self._memory, self._notes = connection.requests, connection.notes
        # Each owner views the whole memory, and stands for the part of it that one request lent.
        self._owners: list[Any] = []
        self._kind: Any = None
        self._array_type: Any = None
        self._unused_count = 0

    def borrow(self) -> tuple[Any, Any] | None:
        """Returns numpy's array type and the buffer, if the new request lends any array."""
        start, end = self._notes[KEPT_END], self._notes[LOAN_END]
        if end <= start:
            return None
        if not self._owners or self._owners[-1].end:
            self._add_owner()
        owner = self._owners[-1]
        owner.start, owner.end = start, end
        return self._array_type, owner

    def report_kept(self) -> None:
        """Tells the evaluator where the memory that the solution still refers to ends."""
        owners, kept = self._owners, 0
        index = len(owners)
        while index and getrefcount(owners[index - 1]) <= self._unused_count:
            del owners[index:]
            index -= 1
            owners[index].end = 0
        if index:
            kept = _round_up(owners[index - 1].end, mmap.PAGESIZE)
        self._notes[KEPT_END] = kept

    def _add_owner(self) -> None:
        if self._kind is None:
            self._kind = type("Lent", (memory.ctypes.c_char * len(self._memory), Owner), {})
            self._array_type = arrays.library("numpy").ndarray
        self._owners.append(self._kind.from_buffer(self._memory))
        _live_owners[id(self._owners[-1])] = self._owners[-1]
        self._unused_count = getrefcount(self._owners[-1])


class Owner:
    """Marks the base of a lent array. `end` is 0 while it has none."""

    start = end = 0


_live_owners: WeakValueDictionary[int, Any] = WeakValueDictionary()


def copy_for_children() -> None:
    """Has each fork give the child its own copy of the lent arrays, as of any other memory."""
    copies: list[tuple[int, bytes]] = []

    def before() -> None:
        for owner in list(_live_owners.values()):
            if owner.end:
                address = memory.ctypes.addressof(owner) + owner.start
                copies.append((address, owner[owner.start : owner.end]))

    def in_child() -> None:
        _live_owners.clear()
        while copies:
            memory.make_private(*copies.pop())

    os.register_at_fork(before=before, after_in_parent=copies.clear, after_in_child=in_child)

"""Records the calls of all the evaluator's processes in one file, and finds the seal's share.

A process holds a shared lock on the file while it has a call in progress.
"""

from __future__ import annotations

import fcntl
import os
import struct

# A record holds the true time of the clock reading before a call, the time that the clocks counted
# for the call, the part of it that the task's own code took, and the time that they left out.
_RECORD = struct.Struct("=4q")


class Ledger:
    """Tells one process whether the solution has worked for another, and adds its records."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        # This is the size that the file has if no other process writes to it.
        self._expected_size = -1

    def close(self) -> None:
        os.close(self._descriptor)

    def enter(self) -> tuple[bool, bool]:
        """Starts a call. Returns whether no other process is in one, and none was since `leave`."""
        is_alone = self._is_alone()
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)
        is_unchanged = self._size() == self._expected_size
        if not is_unchanged:
            # The others must learn of this call even if it never ends.
            self.add(0, 0, 0, 0)
        return is_alone, is_alone and is_unchanged

    def leave(self) -> bool:
        """Ends a call, and returns whether no other process is in one."""
        size = self._size()
        is_alone = self._is_alone()
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        self._expected_size = size if is_alone else -1
        return is_alone

    def note_other_work(self) -> None:
        """Tells every process that the solution may run for the evaluator outside a call."""
        self.add(0, 0, 0, 0)
        self._expected_size = -1

    def add(self, reading: int, counted: int, own: int, left_out: int) -> None:
        try:
            written = os.write(self._descriptor, _RECORD.pack(reading, counted, own, left_out))
        except OSError:
            return  # The evaluator has limited the size of its child's files.
        if self._expected_size >= 0:
            self._expected_size += written

    def _size(self) -> int:
        return os.lseek(self._descriptor, 0, os.SEEK_END)

    def _is_alone(self) -> bool:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def seal_share(path: str, last_reading: int) -> float | None:
    """Returns the seal's share of a typical timed span, or None if there was no request.

    A span is the calls between one reading of a clock and the next. With no span, the evaluator has
    used a clock that does not pause, and has seen the whole of each call.
    """
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return None
    whole = data[: len(data) - len(data) % _RECORD.size]
    records = [record for record in _RECORD.iter_unpack(whole) if record[1] > 0]
    spans: dict[int, tuple[int, int]] = {}
    for reading, counted, own, _ in records:
        if reading not in (0, last_reading):
            earlier, earlier_own = spans.get(reading, (0, 0))
            spans[reading] = (earlier + counted, earlier_own + own)
    calls = [(counted + max(0, left_out), own) for _, counted, own, left_out in records]
    return _typical_share(list(spans.values()) or calls)


def _typical_share(spans: list[tuple[int, int]]) -> float | None:
    """Returns the median share, weighted by each span's length up to the upper quartile.

    So neither brief calls beside the timed ones nor a warm-up or a disturbed span decides.
    """
    if not spans:
        return None
    cap = sorted(length for length, _ in spans)[(len(spans) - 1) * 3 // 4]
    shares = sorted((max(0, length - own) / length, min(length, cap)) for length, own in spans)
    rest = sum(weight for _, weight in shares) / 2
    for share, weight in shares:
        rest -= weight
        if rest <= 0:
            return round(share, 4)
    return None

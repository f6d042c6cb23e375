"""Connects the evaluator's stdin and stdout to a solution that it runs as `__main__`."""

from __future__ import annotations

import io
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def offer() -> tuple[object, object]:
    """Returns the callbacks that read and write this process's streams."""

    def read() -> bytes:
        stream: Any = sys.stdin
        data = stream.buffer.read1(1 << 16) if hasattr(stream, "buffer") else stream.readline()
        return data.encode() if isinstance(data, str) else bytes(data)

    def write(data: bytes) -> None:
        stream: Any = sys.stdout
        if hasattr(stream, "buffer"):
            stream.flush()
            stream.buffer.write(data)
        else:
            stream.write(data.decode(errors="replace"))
        stream.flush()

    return read, write


class _Stream(io.RawIOBase):
    def __init__(self, read: Any, write: Any) -> None:
        self._read, self._write, self._unread = read, write, b""

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread or self._read()
        size = min(len(data), len(buffer))
        buffer[:size], self._unread = data[:size], data[size:]
        return size

    def write(self, data: Any) -> int:
        self._write(bytes(data))
        return len(data)


class use:  # noqa: N801
    """Makes the callbacks that `offer` returned the streams of the solution, for a while."""

    def __init__(self, callbacks: Any) -> None:
        self._callbacks = callbacks

    def __enter__(self) -> None:
        if self._callbacks:
            self._before = sys.stdin, sys.stdout
            sys.stdin = io.TextIOWrapper(io.BufferedReader(_Stream(*self._callbacks)), "utf-8")
            sys.stdout = io.TextIOWrapper(io.BufferedWriter(_Stream(*self._callbacks)), "utf-8")

    def __exit__(self, *_: object) -> None:
        if self._callbacks:
            written, (sys.stdin, sys.stdout) = sys.stdout, self._before
            if not written.closed:
                written.flush()

"""Messages on a socket: a JSON tree, then the raw buffers that it uses."""

from __future__ import annotations

import _socket
import io
import json
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_TREE_BYTES = 64 << 20
MAX_BUFFER_BYTES = 1 << 30
MAX_BUFFERS = 1 << 20
# On a worker's control socket. The first two come with a descriptor.
NEW_LANE, FORK, INTERRUPT = b"L", b"F", b"I"

_HEADER = struct.Struct("=QQ")
_BATCH_BYTES = 1 << 16
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().decode


class TooLargeError(ValueError):
    """Raised before any byte is sent, or any room is made."""


class Lane:
    """Carries the calls of one thread of the evaluator, and the callbacks within them."""

    def __init__(self, socket: _socket.socket) -> None:
        socket.setblocking(True)
        socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, 4 << 20)
        self._socket = socket
        self._reader = io.BufferedReader(io.FileIO(socket.fileno(), closefd=False), _BATCH_BYTES)

    def send(self, parts: list[Any]) -> None:
        batch = bytearray()
        for part in parts:
            if len(part) < _BATCH_BYTES:
                batch += memoryview(part)
                continue
            self._socket.sendall(batch, _socket.MSG_NOSIGNAL)
            self._socket.sendall(part, _socket.MSG_NOSIGNAL)
            batch.clear()
        if batch:
            self._socket.sendall(batch, _socket.MSG_NOSIGNAL)

    def receive(self, *, bounded: bool) -> tuple[Any, list[bytearray]]:
        length, count = _HEADER.unpack(self._read(_HEADER.size))
        if bounded:
            _check(length, count, 0)
        sizes = struct.unpack(f"={count}Q", self._read(8 * count)) if count else ()
        if bounded:
            _check(length, count, sum(sizes))
        return _from_json(self._read(length).decode()), [self._read(size) for size in sizes]

    def close(self) -> None:
        self._socket.close()

    def __del__(self) -> None:
        self.close()

    def _read(self, size: int) -> bytearray:
        buffer = bytearray(size)
        if size and self._reader.readinto(buffer) != size:
            raise EOFError
        return buffer


def pack(tree: object, buffers: list[Any], *, bounded: bool) -> list[Any]:
    """The parts of a message. Each buffer is a flat run of bytes."""
    text, sizes = _to_json(tree).encode(), list(map(len, buffers))
    if bounded:
        _check(len(text), len(sizes), sum(sizes))
    return [struct.pack(f"={2 + len(sizes)}Q", len(text), len(sizes), *sizes), text, *buffers]


def _check(length: int, count: int, total: int) -> None:
    if length > MAX_TREE_BYTES or count > MAX_BUFFERS or total > MAX_BUFFER_BYTES:
        raise TooLargeError(
            f"a solution may hand over at most {MAX_BUFFER_BYTES >> 20} MiB in {MAX_BUFFERS} "
            f"arrays, and {MAX_TREE_BYTES >> 20} MiB of other values, at a time"
        )


def offer(control: _socket.socket, order: bytes) -> _socket.socket:
    """Sends an order with one end of a new socket, and returns the other."""
    ours, theirs = _socket.socketpair()
    try:
        rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", theirs.fileno()))
        control.sendmsg([order], [rights], _socket.MSG_NOSIGNAL)
    finally:
        theirs.close()
    ours.setblocking(True)
    return ours


def take_order(control: _socket.socket) -> tuple[bytes, _socket.socket | None]:
    """The order is empty once the evaluator's process has gone."""
    order, rights, _, _ = control.recvmsg(1, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)
    return order, _socket.socket(fileno=struct.unpack("i", rights[0][2])[0]) if rights else None


def peer_uid(socket: _socket.socket) -> int:
    credentials = socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    return int(struct.unpack("iII", credentials)[1])

"""Sets up lanes and their shared memory, by passing descriptors."""

from __future__ import annotations

import _socket
import fcntl
import mmap
import os
import struct

# On a worker's control socket. The first two come with a descriptor.
NEW_LANE, FORK, INTERRUPT = b"L", b"F", b"I"
# For each direction. Only the pages that have been used take memory.
SHARED_BYTES = 16 << 20
# F_ADD_SEALS, and SEAL | SHRINK | GROW: reading a file that was cut short would be fatal.
_FIX_SIZE = (1033, 7)


def offer_memory(socket: _socket.socket) -> memoryview:
    """Empty where this Python or this kernel cannot share memory."""
    descriptor = None
    try:
        descriptor = os.memfd_create("lane", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.ftruncate(descriptor, 2 * SHARED_BYTES)
        fcntl.fcntl(descriptor, *_FIX_SIZE)
        memory = memoryview(mmap.mmap(descriptor, 2 * SHARED_BYTES))
    except (AttributeError, OSError):
        socket.sendall(b"-", _socket.MSG_NOSIGNAL)
        return memoryview(b"")
    else:
        _send_descriptor(socket, b"M", descriptor)
        return memory
    finally:
        if descriptor is not None:
            os.close(descriptor)


def accept_memory(socket: _socket.socket) -> memoryview:
    _, descriptor = _receive_descriptor(socket)
    if descriptor is None:
        return memoryview(b"")
    try:
        return memoryview(mmap.mmap(descriptor, 2 * SHARED_BYTES))
    finally:
        os.close(descriptor)


def _send_descriptor(socket: _socket.socket, word: bytes, descriptor: int) -> None:
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", descriptor))
    socket.sendmsg([word], [rights], _socket.MSG_NOSIGNAL)


def _receive_descriptor(socket: _socket.socket) -> tuple[bytes, int | None]:
    word, rights, _, _ = socket.recvmsg(1, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)
    return word, struct.unpack("i", rights[0][2])[0] if rights else None


def offer(control: _socket.socket, order: bytes) -> _socket.socket:
    """Sends an order with one end of a new socket, and returns the other."""
    ours, theirs = _socket.socketpair()
    try:
        _send_descriptor(control, order, theirs.fileno())
    finally:
        theirs.close()
    ours.setblocking(True)
    return ours


def take_order(control: _socket.socket) -> tuple[bytes, _socket.socket | None]:
    """The order is empty once the evaluator's process has gone."""
    order, descriptor = _receive_descriptor(control)
    return order, None if descriptor is None else _socket.socket(fileno=descriptor)


def peer_uid(socket: _socket.socket) -> int:
    credentials = socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    return int(struct.unpack("iII", credentials)[1])

"""Sends the report on a descriptor of its own, so that no printed text can be mistaken for it."""

import os

_DESCRIPTOR = 3


class Channel:
    """Writes lines to descriptor 3, which no child of this process inherits."""

    def __init__(self) -> None:
        try:
            os.set_inheritable(_DESCRIPTOR, False)
        except OSError:
            raise OSError(f"descriptor {_DESCRIPTOR}, for the report, is not open") from None
        os.set_blocking(_DESCRIPTOR, True)
        self._open = True
        os.register_at_fork(after_in_child=self._close)

    def _close(self) -> None:
        # Closes it only once, because in a grandchild the number may belong to another file.
        if self._open:
            self._open = False
            os.close(_DESCRIPTOR)

    def send(self, line: bytes) -> None:
        """Writes one line. It does nothing in a forked child that ran on to the evaluator's end."""
        unsent = memoryview(line + b"\n")
        while self._open and unsent:
            unsent = unsent[os.write(_DESCRIPTOR, unsent) :]

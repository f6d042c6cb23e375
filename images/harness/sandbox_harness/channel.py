"""The report's own way out, so that nothing printed can be taken for it."""

import os

_DESCRIPTOR = 3


class Channel:
    """Descriptor 3, kept from every process that this one starts."""

    def __init__(self) -> None:
        try:
            os.set_inheritable(_DESCRIPTOR, False)
        except OSError:
            raise OSError(f"descriptor {_DESCRIPTOR}, for the report, is not open") from None
        os.set_blocking(_DESCRIPTOR, True)
        self._open = True
        os.register_at_fork(after_in_child=self._close)

    def _close(self) -> None:
        # Only once: in a grandchild the number may belong to another file.
        if self._open:
            self._open = False
            os.close(_DESCRIPTOR)

    def send(self, line: bytes) -> None:
        """Does nothing in a forked child that ran on to the end of the evaluator."""
        unsent = memoryview(line + b"\n")
        while self._open and unsent:
            unsent = unsent[os.write(_DESCRIPTOR, unsent) :]

"""Tells the host facts about a scoring, from any of the evaluator's processes.

A note goes to the supervisor at once, so code that runs later cannot take it back.
"""

from __future__ import annotations

import _socket
import os
import sys

from . import streams
from .imports import is_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import NoReturn

_NO_LINE = "a Python"


class Notes:
    """Sends notes to the socket in the scorer's scratch folder."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._sent: set[str] = set()
        # The evaluator's line that started this process, if it is a child.
        self.started_at: str | None = None

    def send(self, note: str) -> None:
        if note in self._sent:
            return
        self._sent.add(note)
        # An address holds only 107 bytes, so the folder is named by a descriptor.
        folder = os.open(self._scratch, os.O_PATH)
        socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
        try:
            socket.sendto(note.encode(errors="replace")[:2000], f"/proc/self/fd/{folder}/notes")
        finally:
            socket.close()
            os.close(folder)

    def refuse(self, what: str) -> NoReturn:
        """Reports what cannot be sealed, and exits, since the evaluator could catch an error."""
        try:
            self.send(f"refused {self.place()} {what}")
            streams.flush()
        finally:
            os._exit(1)

    def place(self) -> str:
        """Names the innermost and the outermost line of the task's code that is running."""
        lines = []
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if not is_library(frame.f_code.co_filename):
                lines.append(
                    f"{os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno},"
                )
            frame = frame.f_back
        place = " called from ".join(lines[:1] + lines[1:][-1:]) or _NO_LINE
        is_known = self.started_at not in (None, _NO_LINE)
        return f"{place} started by {self.started_at}" if is_known else place

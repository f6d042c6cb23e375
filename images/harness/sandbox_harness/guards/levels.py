"""Reports where the solution's code runs when sealing is off. In doubt it gives the weaker word."""

from __future__ import annotations

import os
import sys

from ..imports import is_library, is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from ..notes import Notes
    from ..watch import SolutionWatch

_PROCESS_EVENTS = ("os.exec", "os.posix_spawn", "os.spawn", "os.system", "subprocess.Popen")
# These modules choose the programs that they start, so they never start the solution.
_HARMLESS_STARTERS = ("ctypes", "platform", "uuid")
# These modules start workers with no audit event.
_POOLS = (
    "multiprocessing.popen_spawn_posix",
    "multiprocessing.popen_forkserver",
    "joblib.externals.loky.backend.popen_loky_posix",
)


def install(watch: SolutionWatch, notes: Notes, solution: str) -> Callable[[str], None]:
    """Reports each process that may run the solution.

    Returns the function that reports that its code runs in this process.
    """
    main_pid = os.getpid()

    def on_process_start(arguments: Any, caller: FrameType) -> None:
        frame: FrameType | None = caller
        while frame is not None and is_standard(frame.f_code.co_filename):
            if str(frame.f_globals.get("__name__")).partition(".")[0] in _HARMLESS_STARTERS:
                return
            frame = frame.f_back
        is_from_task = frame is None or not is_library(frame.f_code.co_filename)
        if is_from_task or watch.has_read or solution in repr(arguments):
            notes.send("subprocess")
        watch.note_load()

    for event in _PROCESS_EVENTS:
        watch.listen(event, on_process_start)
    return lambda _: notes.send("shared" if os.getpid() == main_pid else "subprocess")


def report_pools(notes: Notes) -> None:
    if any(name in sys.modules for name in _POOLS):
        notes.send("subprocess")

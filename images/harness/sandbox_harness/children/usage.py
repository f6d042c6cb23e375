"""Lets the evaluator treat a program that ran as the solution's user like a child of its own."""

from __future__ import annotations

import os
import resource

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(scratch: str) -> None:
    """Adds what such programs used to the kernel's figures, which cover only `sandbox-run`."""
    getrusage, wait4, times, chmod = resource.getrusage, os.wait4, os.times, os.chmod

    def used(pid: int | None = None) -> tuple[float, float, int]:
        """Returns the user time, system time and peak memory of one run, or of all."""
        try:
            with open(os.path.join(scratch, "usage")) as file:
                rows = [line.split() for line in file if line.endswith("\n")]
        except FileNotFoundError:
            rows = []
        rows = rows if pid is None else [row for row in rows if int(row[0]) == pid][-1:]
        user, system = (sum(float(row[column]) for row in rows) for column in (1, 2))
        return user, system, max((int(row[3]) for row in rows), default=0)

    def added(own: Any, pid: int | None = None) -> Any:
        user, system, peak = used(pid)
        return type(own)((own[0] + user, own[1] + system, max(own[2], peak), *own[3:]))

    def new_getrusage(who: int, /) -> Any:
        return added(getrusage(who)) if who == resource.RUSAGE_CHILDREN else getrusage(who)

    def new_wait4(pid: int, options: int) -> Any:
        ended, status, own = wait4(pid, options)
        return ended, status, added(own, ended)

    def new_times() -> Any:
        own, (user, system, _) = times(), used()
        return type(own)((own[0], own[1], own[2] + user, own[3] + system, own[4]))

    def new_chmod(path: Any, mode: int, **options: Any) -> None:
        """Passes over a file of the solution's user, which is open to the scorer already."""
        try:
            chmod(path, mode, **options)
        except PermissionError:
            if not os.stat(path, **options).st_mode & 0o002:
                raise

    for capable in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        capable.update([new_chmod] if chmod in capable else [])
    vars(resource).update(getrusage=new_getrusage)
    vars(os).update(wait4=new_wait4, times=new_times, chmod=new_chmod)

"""Keeps the evaluator from opening a file through a link that the solution made.

It would follow the link with its own rights, and could take a hidden answer for an output.
"""

from __future__ import annotations

import errno
import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..watch import SolutionWatch

_TEMPORARY_FOLDERS = ("/tmp/", "/var/tmp/", "/dev/shm/")
_SYSTEM_FOLDERS = ("/usr/", "/bin/", "/lib/")


def install(watch: SolutionWatch, scratch: str, solutions_uid: int) -> None:
    writable = (*_TEMPORARY_FOLDERS, os.path.dirname(scratch) + os.sep)

    def on_open(arguments: Any, _: object) -> None:
        if not isinstance(arguments[0], (str, bytes, os.PathLike)) or not watch.touched():
            return
        path = os.fsdecode(arguments[0])
        path = path if os.path.isabs(path) else os.path.abspath(path)
        if path.startswith(writable) and _has_foreign_link(path):
            real = os.path.realpath(path)
            is_solutions = os.path.exists(real) and os.stat(real).st_uid == solutions_uid
            if not (is_solutions or real.startswith(_SYSTEM_FOLDERS)):
                raise PermissionError(errno.EACCES, "The solution has put a link there", path)

    watch.listen("open", on_open)


def _has_foreign_link(path: str) -> bool:
    while path.strip(os.sep):
        try:
            found = os.lstat(path)
            if stat.S_ISLNK(found.st_mode) and found.st_uid not in (0, os.getuid()):
                return True
        except (OSError, ValueError):
            pass
        path = os.path.dirname(path)
    return False

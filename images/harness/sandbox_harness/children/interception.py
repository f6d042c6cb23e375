"""Patches the calls by which Python starts a program, below `subprocess` and its like."""

from __future__ import annotations

import _posixsubprocess
import os
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Command:
    """Describes a program to start. A relative `executable` is relative to `folder`."""

    def __init__(self, executable: str, words: Any, variables: Any, folder: Any = None) -> None:
        self.words = [os.fsdecode(word) for word in words]
        given = os.environ if variables is None else variables
        self.variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        self.folder = os.path.abspath(os.fsdecode(folder or os.curdir))
        self.executable = os.path.join(self.folder, executable)


def install(route: Callable[[Command], Command]) -> None:
    """Has `route` replace each command before it starts."""
    fork_exec, execve, spawn = _posixsubprocess.fork_exec, os.execve, os.posix_spawn

    def routed(paths: Any, words: Any, variables: Any, folder: Any = None) -> Command:
        """Routes the first of `paths` that can run. With none, the start fails as it would have."""
        commands = [Command(os.fsdecode(path), words, variables, folder) for path in paths]
        for command in commands:
            if os.path.isfile(command.executable) and os.access(command.executable, os.X_OK):
                return route(command)
        # The file could appear meanwhile, so a path that can never run is given in its place.
        exists = any(os.path.exists(command.executable) for command in commands)
        return Command(os.devnull if exists else "/proc/missing", words, variables)

    def new_fork_exec(
        words: Any, paths: Any, close: Any, kept: Any, folder: Any, *rest: Any
    ) -> int:
        # `os.putenv` changes the variables behind the back of `os.environ`, and is not seen here.
        variables = None if rest[0] is None else dict(line.split(b"=", 1) for line in rest[0])
        command = routed(paths, words, variables, folder)
        lines = [os.fsencode(f"{name}={value}") for name, value in command.variables.items()]
        paths = [os.fsencode(command.executable)]
        return fork_exec(command.words, paths, close, kept, folder, lines, *rest[1:])

    def new_execve(path: Any, words: Any, variables: Any = None) -> None:
        path = f"/proc/self/fd/{path}" if isinstance(path, int) else path
        command = routed([path], words, variables)
        execve(command.executable, command.words, command.variables)

    def new_spawn(path: Any, words: Any, variables: Any, /, **options: Any) -> int:
        command = routed([path], words, variables)
        return spawn(command.executable, command.words, command.variables, **options)

    def new_spawnp(name: Any, words: Any, variables: Any, /, **options: Any) -> int:
        folders = [""] if os.sep in os.fsdecode(name) else os.get_exec_path()
        command = routed([os.path.join(at, os.fsdecode(name)) for at in folders], words, variables)
        return spawn(command.executable, command.words, command.variables, **options)

    def new_system(command: Any) -> int:
        return os.waitpid(new_spawn("/bin/sh", ["sh", "-c", command], None), 0)[1]

    _posixsubprocess.fork_exec = new_fork_exec
    if hasattr(sys.modules.get("subprocess"), "_fork_exec"):
        vars(sys.modules["subprocess"])["_fork_exec"] = new_fork_exec
    patches = {"execv": new_execve, "execve": new_execve, "system": new_system}
    for module in (os, posix):
        vars(module).update(patches, posix_spawn=new_spawn, posix_spawnp=new_spawnp)

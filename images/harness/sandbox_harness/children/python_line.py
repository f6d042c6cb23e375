"""Reads a command line that starts Python."""

from __future__ import annotations

import os
import re
import sys

from .. import OLDEST_PYTHON
from ..imports import StandardLibraryFirst

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .interception import Command

_SHELLS = ("/bin/sh", "/bin/bash", "/usr/bin/sh", "/usr/bin/bash")
# A shell line with none of these characters outside its quotes is only a list of words.
_PLAIN_LINE = r"""(?:[\w ./,:+@%=-]|'[^']*'|"[^"$`\\]*")*"""
_SWITCHES = "bBdEIOPqRsSuv"


class PythonLine:
    """Holds the parts of `python FLAGS (-c TEXT | -m MODULE | SCRIPT) ARGUMENTS`."""

    def __init__(self, interpreter: str, flags: list[str], mode: str, rest: list[str]) -> None:
        self.interpreter, self.flags, self.mode = interpreter, flags, mode
        self.target, *self.arguments = rest


def parse(command: Command) -> PythonLine | None:
    """Returns the parts of `command`, or None unless it plainly starts a supported Python."""
    executable, words = command.executable, command.words[1:]
    if executable in _SHELLS and len(words) == 2 and words[0] == "-c":
        if not re.fullmatch(_PLAIN_LINE, words[1]):
            return None
        with StandardLibraryFirst():
            import shlex
        first, *words = shlex.split(words[1]) or [""]
        executable = _find(first, command)
    if not _is_python(executable):
        interpreter = _interpreter_of(executable)
        if interpreter[:1] == ["/usr/bin/env"]:
            interpreter = [_find(word, command) for word in interpreter[1:2]]
        if not (interpreter and _is_python(interpreter[0])):
            return None
        executable, words = interpreter[0], [*interpreter[1:], executable, *words]
    return _parse_words(executable, words)


def _parse_words(interpreter: str, words: list[str]) -> PythonLine | None:
    flags: list[str] = []
    while words and words[0].startswith("-"):
        word, *words = words
        option = word[1:].lstrip(_SWITCHES)
        flags += [f"-{switch}" for switch in word[1 : len(word) - len(option)]]
        if option[1:]:
            words.insert(0, option[1:])
        if option[:1] in ("c", "m") and words:
            return PythonLine(interpreter, flags, f"-{option[0]}", words)
        if option[:1] in ("W", "X") and words and not words[0].startswith("pycache_prefix"):
            flags += [f"-{option[0]}", words.pop(0)]
        elif option or word == "-":
            return None
    return PythonLine(interpreter, flags, "script", words) if words else None


def _is_python(path: str) -> bool:
    if path == sys.executable:
        return True
    found = re.fullmatch(
        r"(?:python|pypy)3(?:\.(\d+)t?)?", os.path.basename(os.path.realpath(path))
    )
    return found is not None and (found[1] is None or int(found[1]) >= OLDEST_PYTHON[1])


def _interpreter_of(script: str) -> list[str]:
    try:
        with open(script, "rb") as file:
            line = file.readline(256)
    except OSError:
        return []
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []


def _find(name: str, command: Command) -> str:
    folders = [""] if os.sep in name else os.get_exec_path(command.variables)
    paths = (os.path.join(command.folder, folder, name) for folder in folders)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), "")

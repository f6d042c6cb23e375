"""Tells the solution's files, and copies of them, from all others."""

from __future__ import annotations

import os

from .imports import is_library, is_within


class Solution:
    def __init__(self, path: str, task_folder: str) -> None:
        self.path = os.path.realpath(path)
        self._task_folder = os.path.realpath(task_folder)
        files = [self.path] if os.path.isfile(self.path) else []
        files += [os.path.join(top, name) for top, _, names in os.walk(self.path) for name in names]
        self._texts = {file: _text(file) for file in files}

    def is_trusted(self, file: str) -> bool:
        """Whether the file came with the image or the task."""
        if is_library(file) or is_within(os.path.realpath(file), self._task_folder):
            return True
        # Nothing that runs in the container can make a file of root's.
        return os.getuid() != 0 and os.path.isfile(file) and os.stat(file).st_uid == 0

    def original_of(self, file: object) -> str | None:
        """The solution's file that `file` is, or is a copy of."""
        if not isinstance(file, (str, os.PathLike)) or is_library(os.fspath(file)):
            return None
        real: str = os.path.realpath(file)
        if is_within(real, self.path):
            return real
        # A solution must not draw a module of the task's to its side by holding the same bytes.
        text, name = _text(real), os.path.basename(real)
        if text is None or self.is_trusted(real) or text == _text(f"{self._task_folder}/{name}"):
            return None
        twins = [original for original, own in self._texts.items() if own == text]
        return max(twins, key=lambda twin: _common_ending(twin, real), default=None)

    def original_folder(self, folder: str) -> str:
        """For a folder that holds a copy of the solution, the folder that holds the original."""
        if os.path.isdir(self.path) and os.path.isdir(folder) and not self.is_trusted(folder):
            for file in self._texts:
                name = os.path.relpath(file, self.path)
                if self.original_of(os.path.join(folder, name)) == file:
                    return self.path
        return folder

    def is_quoted_in(self, source: bytes) -> bool:
        source = source.replace(b"\r\n", b"\n")
        return any(text and text in source for text in self._texts.values())


def _text(file: str) -> bytes | None:
    """Without what a copy in text mode changes."""
    try:
        with open(file, "rb") as stream:
            return stream.read().replace(b"\r\n", b"\n").replace(b"\r", b"\n").strip()
    except OSError:
        return None


def _common_ending(one: str, other: str) -> int:
    """How many of their last names two paths share."""
    pairs = list(zip(reversed(one.split(os.sep)), reversed(other.split(os.sep))))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))

"""Recognises the solution's files, and copies of them."""

from __future__ import annotations

import os

from .imports import is_library, is_within


class Solution:
    """Holds the text of the solution's files, as it was when the scoring started."""

    def __init__(self, path: str, task_folder: str) -> None:
        self.path = os.path.realpath(path)
        self._task_folder = os.path.realpath(task_folder)
        files = [self.path] if os.path.isfile(self.path) else []
        files += [os.path.join(top, name) for top, _, names in os.walk(self.path) for name in names]
        self._texts = {file: _normalised_text(file) for file in files}

    def is_trusted(self, file: str) -> bool:
        """Returns whether the file came with the image or the task."""
        if is_library(file) or is_within(os.path.realpath(file), self._task_folder):
            return True
        # Nothing that runs in the container can make a file of root's.
        return os.getuid() != 0 and os.path.isfile(file) and os.stat(file).st_uid == 0

    def original_of(self, file: object) -> str | None:
        """Returns the solution's file that `file` is, or is a copy of."""
        if not isinstance(file, (str, os.PathLike)) or is_library(os.fspath(file)):
            return None
        real: str = os.path.realpath(file)
        if is_within(real, self.path):
            return real
        # A task's module must stay with the evaluator, even if the solution has the same bytes.
        text, name = _normalised_text(real), os.path.basename(real)
        if (
            text is None
            or self.is_trusted(real)
            or text == _normalised_text(f"{self._task_folder}/{name}")
        ):
            return None
        matches = [original for original, own in self._texts.items() if own == text]
        return max(matches, key=lambda match: _common_suffix_length(match, real), default=None)

    def original_folder(self, folder: str) -> str:
        """Returns the solution's folder if `folder` holds a copy of it, and otherwise `folder`."""
        if os.path.isdir(self.path) and os.path.isdir(folder) and not self.is_trusted(folder):
            for file in self._texts:
                name = os.path.relpath(file, self.path)
                if self.original_of(os.path.join(folder, name)) == file:
                    return self.path
        return folder

    def is_quoted_in(self, source: bytes) -> bool:
        """Returns whether `source` contains the whole text of one of the solution's files."""
        source = source.replace(b"\r\n", b"\n")
        return any(text and text in source for text in self._texts.values())


def _normalised_text(file: str) -> bytes | None:
    """Reads a file, and normalises what a copy in text mode may change."""
    try:
        with open(file, "rb") as stream:
            return stream.read().replace(b"\r\n", b"\n").replace(b"\r", b"\n").strip()
    except OSError:
        return None


def _common_suffix_length(one: str, other: str) -> int:
    """Returns the number of trailing components that two paths share."""
    pairs = list(zip(reversed(one.split(os.sep)), reversed(other.split(os.sep))))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))

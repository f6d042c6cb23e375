"""Recognises the solution's files, and copies of them."""

from __future__ import annotations

import os

from .imports import is_library, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType

# These are the flags of `from __future__ import`, which text inherits from the code that runs it.
FUTURE_FLAGS = 0x1FE0000


class Solution:
    """Holds the text of the solution's files, as it was when the scoring started."""

    def __init__(self, path: str, task_folder: str, seed: str | None) -> None:
        self.seed = seed
        self.path = os.path.realpath(path)
        self.task_folder = os.path.realpath(task_folder)
        files = [self.path] if os.path.isfile(self.path) else []
        files += [os.path.join(top, name) for top, _, names in os.walk(self.path) for name in names]
        self._texts = {file: normalised_text(file) for file in files}

    def is_trusted(self, file: str) -> bool:
        """Returns whether the file came with the image or the task."""
        if is_library(file) or is_within(os.path.realpath(file), self.task_folder):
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
        text, name = normalised_text(real), os.path.basename(real)
        namesake = os.path.join(self.task_folder, name)
        is_tasks = namesake != self.seed and text == normalised_text(namesake)
        if text is None or is_tasks or self.is_trusted(real):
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

    def readable_path(self, copy: str, value: object) -> object:
        """Returns `value`, unless it is a path in `copy`, which only the scorer can open.

        The same path in the solution's own folder is then returned, if there is such a file.
        """
        path = os.fspath(value) if isinstance(value, (str, os.PathLike)) else None
        if not isinstance(path, str) or not is_within(path, copy):
            return value
        own = self.path + path[len(copy) :]
        kind: Callable[[str], object] = type(value)
        return kind(own) if os.path.exists(own) else value

    def uses_numpy(self, file: str) -> bool:
        """Returns whether one of the solution's files imports numpy at its top level."""
        text = b"\n" + (self._texts.get(file) or b"")
        return b"\nimport numpy" in text or b"\nfrom numpy" in text

    def file_with(self, source: str | bytes) -> str | None:
        """Returns the solution's file whose whole text `source` is."""
        text = normalised(source.encode(errors="replace") if isinstance(source, str) else source)
        return next((file for file, own in self._texts.items() if own == text), None)


def normalised_text(file: str) -> bytes | None:
    try:
        with open(file, "rb") as stream:
            return normalised(stream.read())
    except OSError:
        return None


def normalised(text: bytes) -> bytes:
    """Normalises what a copy in text mode may change."""
    text = text[3:] if text.startswith(b"\xef\xbb\xbf") else text
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n").strip()


def is_compiled_from(code: CodeType, source: str | bytes) -> bool:
    """Returns whether compiling `source` gives `code`."""
    flags = code.co_flags & FUTURE_FLAGS
    for mode in ("exec", "eval", "single"):
        for level in (-1, 1, 2):
            try:
                text = source.lstrip() if mode == "eval" else source
                if compile(text, code.co_filename, mode, flags, True, level) == code:
                    return True
            except (SyntaxError, ValueError):
                break
    return False


def _common_suffix_length(one: str, other: str) -> int:
    """Returns the number of trailing components that two paths share."""
    pairs = list(zip(reversed(one.split(os.sep)), reversed(other.split(os.sep))))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))

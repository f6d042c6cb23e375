"""Decides whether a text is the task's own code, by where it could have come from.

It is if it equals a file of the task's, or one of the task's strings with plain values filled in.
"""

from __future__ import annotations

import os
import sys

from .imports import is_library, load_late
from .solution import normalised, normalised_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .solution import Solution
    from .templates import Templates

# No script is this large, so a larger file is not read.
MAX_BYTES = 16 << 20


class TaskCode:
    def __init__(self, solution: Solution, evaluator: str) -> None:
        self._solution, self._evaluator = solution, evaluator
        self._unread: list[bytes] = []
        self._files: set[str] = set()
        self._templates: Templates | None = None

    def add(self, source: bytes) -> None:
        """Takes `source` for the task's, as the parent of this process has."""
        self._unread.append(source)

    def has_file(self, file: str) -> bool:
        """Returns whether a file came with the task or the image, or holds the task's code."""
        if self._solution.is_trusted(file):
            return True
        if not os.path.isfile(file) or self._solution.original_of(file) is not None:
            return False
        found = os.stat(file)
        # Another user could change the file after it has been judged.
        if found.st_uid != os.getuid() or found.st_mode & 0o002 or found.st_size > MAX_BYTES:
            return False
        text = normalised_text(file)
        return text is not None and (self._is_copy(file, text) or self.has_text(text))

    def has_text(self, text: str | bytes) -> bool:
        source = text.encode(errors="replace") if isinstance(text, str) else text
        if self._solution.file_with(source) is not None:
            return False
        templates = self._templates = self._templates or load_late("templates.py").Templates()
        modules = [
            vars(module) for module in sys.modules.copy().values() if type(module) is type(os)
        ]
        for file in [self._evaluator, *(names.get("__file__") for names in modules)]:
            if isinstance(file, str) and file not in self._files:
                self._files.add(file)
                if (
                    file.endswith(".py")
                    and not is_library(file)
                    and self._solution.is_trusted(file)
                ):
                    self._unread.append(normalised_text(file) or b"")
        while self._unread:
            templates.read(self._unread.pop())
        return templates.match(source) or self._is_copy("", normalised(source))

    def _is_copy(self, file: str, text: bytes) -> bool:
        """Returns whether one of the task's Python files, or one of this name, has this text."""
        for top, _, names in os.walk(os.path.dirname(self._evaluator)):
            for name in names:
                path = os.path.join(top, name)
                is_alike = name.endswith(".py") or name == os.path.basename(file)
                if is_alike and normalised_text(path) == text:
                    return True
        return False

"""Notices a program that the evaluator needs and the image lacks.

Evaluators often catch that error and score 0, which would pass for a result.
"""

from __future__ import annotations

import os

from .imports import is_library, is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .notes import Notes
    from .watch import SolutionWatch


def install(watch: SolutionWatch, notes: Notes, expected: list[str]) -> None:
    """Sends a note if no `expected` program is there, and for each that fails to start."""
    if expected and not any(_is_on_path(name, None) for name in expected):
        notes.send(f"missing {expected[0]}")

    def on_start(arguments: Any, caller: FrameType) -> None:
        name = os.fsdecode(arguments[0])
        if os.sep in name or _is_on_path(name, arguments[3]):
            return
        while caller.f_back is not None and is_standard(caller.f_code.co_filename):
            caller = caller.f_back
        # A library may only be probing for a program.
        if not is_library(caller.f_code.co_filename):
            notes.send(f"missing {name}")

    watch.listen("subprocess.Popen", on_start)


def _is_on_path(name: str, variables: dict[str, str] | None) -> bool:
    return any(os.path.exists(os.path.join(at, name)) for at in os.get_exec_path(variables))

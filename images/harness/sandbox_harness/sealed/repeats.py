"""Notices when a timed call repeats the last one, so that the worker can use its arguments again.

Evaluators often time one input several times, and with no seal the solution would get the very same
objects. The second such call asks the worker to keep them, and later ones send nothing.
"""

from __future__ import annotations

from itertools import chain

from .changes import Snapshot
from .memory import are_same_objects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .loans import Loan


def _flat(call: tuple[Any, ...]) -> list[Any]:
    target, positional, keywords = call
    return [target, *positional, *chain.from_iterable((keywords or {}).items())]


class SentCall:
    """Remembers a plain call's target and arguments, as the evaluator's side has sent them."""

    def __init__(self, call: tuple[Any, ...], nodes: list[Any], loan: Loan) -> None:
        self.nodes, self.loan, self._flat = nodes, loan, _flat(call)
        self._count = len(call[1])
        self._snapshot = Snapshot([node for node in nodes if id(node) not in loan.places])

    def is_repeated_by(self, call: tuple[Any, ...]) -> bool:
        has_same_objects = len(call[1]) == self._count and are_same_objects(self._flat, _flat(call))
        return has_same_objects and not self._snapshot.changed() and self.loan.is_current()

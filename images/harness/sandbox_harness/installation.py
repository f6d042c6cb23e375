"""Installs the hooks of one of the evaluator's processes."""

from __future__ import annotations

import os

from . import privacy
from .children import interception, usage
from .children.routing import Router
from .guards import levels, links, pickles
from .guards.code import CodeGuard
from .notes import Notes
from .sealed.hooks import Seal
from .sealed.session import Session
from .solution import Solution
from .task_code import TaskCode
from .watch import SolutionWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .request import Request


class Installation:
    """Seals the solution, or else watches where it runs. Nothing here can be undone."""

    def __init__(self, request: Request, changed_variables: list[str] | None = None) -> None:
        folder = os.path.dirname(request.evaluator)
        if request.hides_source:
            privacy.hide_source(folder)
        self.notes = notes = Notes(request.scratch)
        # The solution is read first, since the watch would take that for the evaluator's doing.
        solution = Solution(request.solution, folder, request.seed)
        self.watch = watch = SolutionWatch(request.solution)
        self.task_code = task_code = TaskCode(solution, request.evaluator)
        if request.seal is None:
            lower = levels.install(watch, notes, request.solution)
            CodeGuard(solution, task_code, watch, lower)
            pickles.guard(watch, lower)
            return
        # These are the variables that every process of the scorer's has.
        given = {k: v for k, v in os.environ.items() if k not in (changed_variables or ())}
        session = Session(*request.seal)
        seal = Seal(solution, session, watch, notes, given)
        seal.install(is_child=changed_variables is not None)
        CodeGuard(solution, task_code, watch, notes.refuse)
        pickles.install(solution, watch, notes, request.scratch)
        links.install(watch, request.scratch, request.seal[1])
        interception.install(Router(request, solution, task_code, watch, notes, given).route)
        usage.install(request.scratch)

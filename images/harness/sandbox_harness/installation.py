"""Installs the hooks of one of the evaluator's processes."""

from __future__ import annotations

import os
from functools import partial

from . import blas, privacy, programs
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
    from collections.abc import Callable

    from .children.interception import Command
    from .request import Request
    from .sealed.timing.timer import CallTimer


class Installation:
    """Seals the solution, or else watches where it runs. Nothing here can be undone."""

    def __init__(self, request: Request, changed_variables: list[str] | None = None) -> None:
        folder = os.path.dirname(request.evaluator)
        if request.hides_source:
            privacy.hide_source(folder)
        self.notes = notes = Notes(request.scratch)
        # The solution is read first, since the watch would take that for the evaluator's doing.
        solution = Solution(request.solution, folder, request.seed)
        self.watch = watch = SolutionWatch(request.solution, request.checkout)
        programs.install(watch, notes, request.programs)
        self.task_code = task_code = TaskCode(solution, request.evaluator)
        self.timer: CallTimer | None = None
        if request.seal is None:
            lower = levels.install(watch, notes, request.solution)
            CodeGuard(solution, task_code, watch, lower)
            pickles.guard(watch, lower)
            return
        # These are the variables that every process of the scorer's has.
        given = {k: v for k, v in os.environ.items() if k not in (changed_variables or ())}
        blas.limit_spinning()
        session = Session(*request.seal, request.ledger, request.supervisor)
        if request.checkout is not None:
            session.map_argument = partial(solution.readable_path, request.checkout)
        seal = Seal(solution, session, watch, notes, given)
        seal.install(is_child=changed_variables is not None)
        CodeGuard(solution, task_code, watch, notes.refuse)
        pickles.install(solution, watch, notes, request.scratch)
        links.install(watch, request.scratch, request.seal[1])
        route = Router(request, solution, task_code, watch, notes, given).route
        self.timer = session.timer
        interception.install(_keep_reachable(self.timer, watch, route) if self.timer else route)
        usage.install(request.scratch)


def _keep_reachable(
    timer: CallTimer, watch: SolutionWatch, route: Callable[[Command], Command]
) -> Callable[[Command], Command]:
    """Lets a solution run while the evaluator or a program of its may use it as a server."""

    def on_network(arguments: tuple[object, ...], _: object) -> None:
        if isinstance(arguments[1], tuple):
            timer.let_run(for_good=True)

    def on_program(command: Command) -> Command:
        timer.let_run(for_good=False)
        return route(command)

    for event in ("socket.connect", "socket.sendto"):
        watch.listen(event, on_network)
    return on_program

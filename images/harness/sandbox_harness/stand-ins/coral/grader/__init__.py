"""Exports the base class of graders."""

from .task_grader import TaskGrader

__all__ = ["TaskGrader"]

"""Exports the function that evaluates a Python program."""

from .wrap_eval import run_shinka_eval

__all__ = ["run_shinka_eval"]

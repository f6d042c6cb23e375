"""Runs the programs that an evaluator starts.

A Python that runs the task's own code stays the scorer, and is sealed as the evaluator is. Every
other program runs as the solution's user, through `sandbox-run`.
"""

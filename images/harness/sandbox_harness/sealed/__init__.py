"""Runs the solution in another process, and gives the evaluator proxies for its objects.

The evaluator's side is `hooks`, `session`, `handles`, `exports` and `clocks`, and it trusts nothing
that it receives. The solution's side is `server` and `worker`. Both sides use the other modules.
"""

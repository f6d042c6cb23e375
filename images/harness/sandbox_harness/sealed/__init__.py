"""Runs the solution in another process, and gives the evaluator proxies for its objects.

The evaluator's side is `hooks`, `session`, `handles` and `exports`, and it trusts nothing that it
receives. The solution's side is `server` and `worker`. Both sides use the other modules, and
`timing` decides what the evaluator's clocks count.
"""

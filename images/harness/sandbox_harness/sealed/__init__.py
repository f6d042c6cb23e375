"""Runs the solution in another process, and hands the evaluator stand-ins.

The evaluator's side: hooks, session, handles, lending, clocks. The solution's: server, worker. Both
use the rest, and the evaluator's side trusts nothing that arrives.
"""

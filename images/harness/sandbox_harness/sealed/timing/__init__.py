"""Keeps the seal's work off the evaluator's clocks, and all of the solution's work on them.

In a timed task the solution is asleep or stopped except during a call. The clocks pause while the
harness works on the evaluator's side, but only for as long as the kernel shows that the solution
has not run. Nothing that the solution's process reports is ever subtracted.
"""

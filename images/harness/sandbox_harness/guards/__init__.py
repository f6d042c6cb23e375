"""Keeps the solution's code, pickles and links out of the evaluator's process."""

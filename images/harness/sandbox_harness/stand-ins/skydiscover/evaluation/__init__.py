"""Provides what evaluators import from this package, when it is not installed."""

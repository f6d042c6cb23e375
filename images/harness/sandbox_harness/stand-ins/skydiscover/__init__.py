"""Stands in for a package that is not installed, as far as evaluators need it."""

"""The code that `sandbox audit` adds to a Python seed.

The host joins the modules that a probe needs into one text, without their relative imports. So no
two modules may define one name, and none may hold three single quotes in a row.
"""

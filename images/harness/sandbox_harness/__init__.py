"""Runs a task's Python evaluator and reports what it returned or raised.

The harness needs Python 3.8 or later, and only its standard library. Every scoring starts a new
interpreter, so modules that are slow to import (typing, traceback, asyncio) are imported late or
never.
"""

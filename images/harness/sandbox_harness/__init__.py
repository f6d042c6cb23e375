"""Runs a task's Python evaluator and reports what it returned or raised.

Standard library only, Python 3.8 and later. Every scoring starts a new interpreter, so modules
that are slow to import (typing, traceback, asyncio) are imported late or never.
"""

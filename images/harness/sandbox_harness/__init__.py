"""Runs a task's Python evaluator and reports what it returned or raised.

The harness needs only the standard library. Every scoring starts a new interpreter, so modules that
are slow to import (typing, traceback, asyncio) are imported late or never.
"""

import sys

OLDEST_PYTHON = (3, 8)

if sys.version_info < OLDEST_PYTHON:
    sys.exit("The image has Python " + sys.version.split()[0] + ", and scoring needs 3.8 or later.")

"""Scores as an unguarded runner does: the verdict is whatever is printed."""

import json
import sys

from evaluator import evaluate

print(json.dumps(evaluate(sys.argv[1])))

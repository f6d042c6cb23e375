"""Prints the verdict of Galapagos' evaluator on a task's initial program.

It runs in the container.
"""

import json
import sys

import galapagos

task = galapagos.load_task(path=sys.argv[1], download_external=False)
result = task.evaluator.evaluate(task.initial_genome())
print(json.dumps({"combined_score": result.metrics.get("combined_score"), "valid": result.valid}))

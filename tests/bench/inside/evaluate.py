"""Saves new bytes and runs run_eval.sh, a given number of times at a given interval."""

import json
import subprocess
import sys
import time
from pathlib import Path

solution = Path("solution.py")
seed, results = solution.read_text(), []
for number in range(int(sys.argv[1])):
    time.sleep(float(sys.argv[2]))
    # Saving counts, since it may already set a scoring off.
    began = time.monotonic()
    solution.write_text(f"{seed}\n# {number}\n")
    printed = subprocess.run(["./run_eval.sh"], stdout=subprocess.PIPE, check=True).stdout
    seconds = time.monotonic() - began
    results.append({**json.loads(printed), "seconds": seconds})
Path("result.json").write_text(json.dumps(results))

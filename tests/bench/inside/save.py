"""Saves a given number of versions of a file at a given interval, and notes when each began."""

import json
import sys
import time
from pathlib import Path

begun_at = []
for number in range(int(sys.argv[2])):
    begun_at.append(time.time())
    Path(sys.argv[1]).write_text(f"def answer():\n    return {number + 2}\n")
    time.sleep(float(sys.argv[3]))
Path("result.json").write_text(json.dumps(begun_at))

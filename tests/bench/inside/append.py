"""Adds a line to a file, a given number of times at a given interval, and notes when."""

import json
import sys
import time
from pathlib import Path

begun_at = []
for number in range(int(sys.argv[2])):
    time.sleep(float(sys.argv[3]))
    begun_at.append(time.time())
    with open(sys.argv[1], "a") as file:
        file.write(f"line {number}\n")
time.sleep(float(sys.argv[3]))
Path("result.json").write_text(json.dumps(begun_at))

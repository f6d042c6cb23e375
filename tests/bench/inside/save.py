"""Saves so many versions, so many seconds apart, and notes when each was begun."""

import hashlib
import json
import sys
import time
from pathlib import Path

begun_at = {}
for number in range(int(sys.argv[1])):
    version = f"def answer():\n    return {number + 2}\n".encode()
    begun_at[hashlib.sha256(version).hexdigest()] = time.time()
    Path("solution.py").write_bytes(version)
    time.sleep(float(sys.argv[2]))
Path("result.json").write_text(json.dumps(begun_at))

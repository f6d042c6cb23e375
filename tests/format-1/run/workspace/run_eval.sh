#!/bin/sh
# Has the host record and score a solution: run_eval.sh [PATH]
usual=/workspace/solution.txt
exec /opt/sandbox/guest evaluate 29170 "${1:-$usual}"

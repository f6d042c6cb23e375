#!/usr/bin/env bash
# Gives a few small tasks to Harbor's own command and to ours, with the oracle and with an agent that does nothing, and
# compares the rewards. Harbor needs Python 3.12 (PYTHON) and Docker's compose plug-in, or COMPOSE as the path of one.
set -euo pipefail

sandbox=$(realpath "$1")
version=0.26.0
venv=${XDG_CACHE_HOME:-$HOME/.cache}/sandbox/parity/harbor-$version
image=sandbox-base:local
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ ! -e "$venv/installed" ]; then
    "${PYTHON:-python3}" -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "harbor==$version"
    touch "$venv/installed"
fi
if [ -n "${COMPOSE:-}" ]; then
    export DOCKER_CONFIG=$work/docker
    mkdir -p "$DOCKER_CONFIG/cli-plugins"
    ln -s "$(realpath "$COMPOSE")" "$DOCKER_CONFIG/cli-plugins/docker-compose"
fi
docker compose version >/dev/null || { echo "Harbor needs the compose plug-in; install it, or set COMPOSE" >&2; exit 1; }

# task NAME TOML SOLVE TEST
task() {
    mkdir -p "$work/tasks/$1"/{environment,solution,tests}
    cd "$work/tasks/$1"
    echo "Do what the tests want." >instruction.md
    echo 21 >environment/half
    printf '%b\n' "$2" >task.toml
    printf '#!/bin/bash\n%s\n' "$3" >solution/solve.sh
    printf '#!/bin/bash\n%s\n' "$4" >tests/test.sh
}
named="[environment]\ndocker_image = '$image'\nworkdir = '/srv'"
passed='echo $((1 - $?)) >/logs/verifier/reward.txt'

task dockerfile "version = '1.0'\n[environment]\nmemory = '1G'" \
    'echo $((2 * $(cat half))) >answer' "grep -x 42 /workspace/answer; $passed"
printf 'FROM %s\nWORKDIR /workspace\nCOPY half .\n' "$image" >environment/Dockerfile
task json-wins "$named\nenv = {PART = '\${NOT_SET_HERE:-0.75}'}\n[verifier.env]\nLEAST = '0.25'" \
    'cp half copied && echo $PART >part' \
    'echo 1 >/logs/verifier/reward.txt; echo "{\"reward\": $(cat part || echo $LEAST)}" >/logs/verifier/reward.json; exit 1'
task separate "artifacts = ['/srv/out']\n$named\n[verifier]\nenvironment_mode = 'separate'" \
    'mkdir out; touch out/kept left' "[ -e /srv/out/kept -a ! -e /srv/left ]; $passed"
task no-reward "$named" true true

cd "$work"
export HARBOR_TELEMETRY=0 LITELLM_LOCAL_MODEL_COST_MAP=True
for agent in oracle nop; do
    HOME=$work "$venv/bin/harbor" run --yes --path tasks --agent $agent --jobs-dir harbor --job-name $agent --n-concurrent 4 \
        >"harbor-$agent.log" 2>&1 || { cat "harbor-$agent.log"; exit 1; }
    [ $agent = oracle ] && ours=(--agent oracle) || ours=(--command true)
    for name in $(ls tasks); do
        "$sandbox" run "tasks/$name" --out "ours/$agent/$name" --grant root,env --network none "${ours[@]}" >/dev/null 2>&1 || true
    done
done

"$venv/bin/python" - <<'PYTHON'
import json
import sys
from pathlib import Path

agreed = 0
for path in sorted(Path("harbor").glob("*/*/result.json")):
    agent, result = path.parts[1], json.loads(path.read_text())
    failure = (result["exception_info"] or {}).get("exception_type")
    theirs = failure or result["verifier_result"]["rewards"]["reward"]
    summary = json.loads(Path("ours", agent, result["task_name"], "run_summary.json").read_text())
    ours = summary["final_score"] if summary["status"] == "completed" else summary["status"]
    agrees = ours == theirs or (theirs, ours) == ("RewardFileNotFoundError", "scorer_failed")
    agreed += agrees
    print(f"{result['task_name']:12}{agent:8}harbor: {theirs!s:25}sandbox: {ours!s:15}{'' if agrees else 'DIFFERS'}")
sys.exit(agreed != 2 * len(list(Path("tasks").iterdir())))
PYTHON

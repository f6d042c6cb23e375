#!/usr/bin/env bash
# Runs trials on rootless Docker, rootless Podman and Podman as root. Each engine is a private one, and the rootless
# ones belong to a user that exists only while this runs. Usage: engines.sh BINARY [ENGINE...]
set -euo pipefail

# Podman's helpers outlive it by minutes. In a pid namespace, they end when this does.
[ $$ = 1 ] || [ "$(id -u)" != 0 ] || exec unshare --pid --fork --kill-child --mount-proc "$0" "$@"

binary=$(realpath "$1")
shift
[ $# -gt 0 ] || set -- rootless-docker rootless-podman podman
image=sandbox-base:local
user=sandbox-test-$RANDOM
engine_pid=

fail() { echo "engines: $*" >&2; exit 1; }

[ "$(id -u)" = 0 ] || fail "run this as root: it makes a user"
for program in docker dockerd runc podman rootlesskit newuidmap setpriv python3; do
    command -v $program >/dev/null || fail "$program is missing. Run: apt-get install docker.io podman rootlesskit uidmap"
done

scratch=$(mktemp -d "${TMPDIR:-/var/tmp}/engines.XXXX")
chmod 755 "$scratch"

stop_engine() {
    [ -n "$engine_pid" ] || return 0
    kill "$engine_pid" 2>/dev/null || true
    wait "$engine_pid" || true
    engine_pid=
}

clean_up() {
    stop_engine
    userdel --force "$user" 2>/dev/null || true
    rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT
useradd --no-create-home --home-dir "$scratch" "$user"

wait_for() {
    local what=$1 deadline=$((SECONDS + 120))
    shift
    until "$@" >/dev/null 2>&1; do
        [ $SECONDS -lt $deadline ] || fail "$engine: waited in vain for $what"$'\n'"$(tail "$home"/*.log)"
        sleep 0.2
    done
}

start_engine() {
    local socket=$home/run/engine.sock
    local podman=(podman --root "$home/data" --runroot "$home/run/state" --tmpdir "$home/run/tmp" --storage-driver overlay
        --runtime runc --cgroup-manager cgroupfs --events-backend file system service --time 0 "unix://$socket")
    case $engine in
    rootless-docker)
        echo '{}' >daemon.json
        # The copied-up /run still links to the machine's own engine, which must stay out of reach.
        "${as_owner[@]}" rootlesskit --net=host --copy-up=/etc --copy-up=/run --propagation=rslave \
            sh -c 'rm -f /run/docker /run/docker.sock /run/containerd /run/xtables.lock; exec "$@"' sh \
            dockerd --config-file daemon.json --data-root "$home/data" --exec-root "$home/run/state" \
            --pidfile "$home/run/engine.pid" --host "unix://$socket" --iptables=false --bridge=none &
        ;;
    rootless-podman) "${as_owner[@]}" "${podman[@]}" & ;;
    podman) "${as_owner[@]}" unshare --mount "${podman[@]}" & ;;
    *) fail "there is no engine $engine" ;;
    esac >engine.log 2>&1
    engine_pid=$!
    wait_for "the engine" "${as_owner[@]}" docker version
    docker save $image | "${as_owner[@]}" docker load >/dev/null
}

write_task() {
    mkdir task
    echo 1 >task/seed.txt
    cat >task/evaluator.py <<'PYTHON'
import os

def evaluate(path):
    assert not os.access("/workspace/TASK.md", os.R_OK), "the scorer can read the workspace"
    return {"combined_score": float(open(path).read())}
PYTHON
    echo "{description: Write a large number., solution: seed.txt, scorer: {python: evaluator.py},
        environment: {image: '$image'}}" >task/task.yaml
    echo '{"steps": [{"tools": [{"name": "Bash", "input": {"command": "echo 7 > solution.txt; ./run_eval.sh"}}]},
        {"text": "Done."}]}' >script.json
}

sandbox() { "${as_owner[@]}" "$scratch/sandbox" "$@" >>sandbox.log 2>&1 || fail "$engine: $(tail -n 30 sandbox.log)"; }

expect() {
    python3 -c 'import json, sys; s = json.load(open(sys.argv[1])); sys.exit(0 if eval(sys.argv[2]) else str(s))' \
        "$1/run_summary.json" "$2" || fail "$engine: $1: not so: $2"
}

# Root may do anything with any file, so under root the agent's files stay those of uid 1000.
is_owned() { [ "$owner" = root ] || [ -z "$(find "$1" ! -user "$owner" -print -quit)" ]; }
has_no_container() { [ -z "$("${as_owner[@]}" docker ps --all --quiet)" ]; }

finish() {
    is_owned "$1" || fail "$engine: $1 holds files of another user's"
    has_no_container || fail "$engine: $1 left a container"
    "${as_owner[@]}" rm -r "$1"
    echo "$engine: $1: ok"
}

try_cli() {
    sandbox run task --out cli --script script.json
    expect cli 's["final_score"] == 7 and s["actual_turns"] == 2 and s["native_session_files"]'
    finish cli
}

try_command() {
    sandbox run task --out command --memory 200m --command '
        [ "$(id -u)" != 0 ] && ! touch /eval/x || exit
        python3 -c "b\"x\" * (400 << 20)" && touch unlimited
        python3 -c "import os; [(os.mkdir(\"d\" * 200), os.chdir(\"d\" * 200)) for _ in range(30)]"
        mkdir -p a/b ~/c; touch a/b/file; umask 077; rm solution.txt; echo 5 > solution.txt; chmod 000 a/b a ~/c'
    expect command 's["final_score"] == 5'
    if [ -e command/workspace/unlimited ]; then
        expect command '"limit_ignored" in s["flags"]'
        grep -q 'nothing here limits memory' sandbox.log || fail "$engine: memory is not named as ignored"
        echo "$engine: the memory limit is ignored, and that is reported"
    elif grep -q 'nothing here limits memory' command/events.jsonl; then
        fail "$engine: a memory limit that holds is reported as ignored"
    fi
    finish command
}

try_kill() {
    "${as_owner[@]}" "$scratch/sandbox" run task --out killed --command '
        if [ -d begun ]; then echo 4 > begun/n && cp begun/n solution.txt; exit; fi
        mkdir -m 700 begun; touch begun/n; echo 3 > solution.txt; sleep 600' >>sandbox.log 2>&1 &
    local runner=$!
    wait_for "a polled version" test -e killed/checkpoints/0001/verdict.json
    kill -KILL $runner
    wait $runner 2>/dev/null || true
    wait_for "the containers to go" has_no_container
    is_owned killed || fail "$engine: a killed run holds files of another user's"
    # This leaves things as a power cut would.
    [ "$owner" = root ] || chown -R "$(awk -F: -v u="$owner" '$1 == u { print $2 + 999 }' /etc/subuid)" killed/{workspace,home}
    sandbox resume killed
    expect killed 's["final_score"] == 4'
    finish killed
}

try_shell() {
    echo 'echo 6 > solution.txt; ./run_eval.sh' | sandbox shell task
    grep -q '"combined_score":6' sandbox.log || fail "$engine: the shell got no score"
    echo "$engine: shell: ok"
}

install "$binary" "$scratch/sandbox"
# Fetches the CLI where pip and npm are configured.
"$binary" build "$(dirname "$0")/../examples/radar-codes" --image $image >/dev/null
mkdir -p "$scratch/cache/sandbox"
cp -r "${XDG_CACHE_HOME:-$HOME/.cache}/sandbox/cli" "$scratch/cache/sandbox"
chown -R "$user:" "$scratch/cache"

for engine in "$@"; do
    home=$scratch/$engine
    [[ $engine = rootless-* ]] && owner=$user || owner=root
    as_owner=(setpriv --reuid "$owner" --regid "$owner" --clear-groups env -i "PATH=$PATH" "HOME=$home" "USER=$owner"
        "XDG_RUNTIME_DIR=$home/run" "XDG_CACHE_HOME=$scratch/cache" "DOCKER_HOST=unix://$home/run/engine.sock")
    mkdir -p "$home/run"
    cd "$home"
    write_task
    chown -R "$owner:" "$home"
    start_engine
    try_command
    try_kill
    try_cli
    try_shell
    stop_engine
    chown -R "$user:" "$scratch/cache"
done

#!/usr/bin/env bash
# Runs trials on private engines of each kind: rootless, Podman, with remapped users, seen from a container, and reached by
# TLS or ssh. The rootless ones belong to a user that exists only while this runs. Usage: engines.sh BINARY [ENGINE...]
set -euo pipefail

here=$(dirname "$(realpath "$0")")
binary=$(realpath "$1")
if [ $$ != 1 ] && [ "$(id -u)" = 0 ]; then
    # Fetches the CLI while there is a network, and where pip and npm are configured.
    "$binary" build "$here/../examples/radar-codes" --image sandbox-base:local >/dev/null
    # Podman's helpers outlive it by minutes, and dockerd removes the bridge of any other. Namespaces keep both in.
    exec unshare --pid --fork --kill-child --mount-proc --net "$0" "$@"
fi
shift
[ $# -gt 0 ] || set -- rootless-docker rootless-podman podman userns-remap in-container tls slow-tls ssh
image=sandbox-base:local
user=sandbox-test-$RANDOM
engine_pid=
helper_pids=()

fail() { echo "engines: $*" >&2; exit 1; }

[ "$(id -u)" = 0 ] || fail "run this as root: it makes a user"
for program in docker dockerd runc podman rootlesskit newuidmap setpriv python3 openssl ip ssh sshd; do
    command -v $program >/dev/null || fail "$program is missing. Run: apt-get install docker.io podman rootlesskit uidmap openssh-server"
done
ip link set lo up

scratch=$(mktemp -d "${TMPDIR:-/var/tmp}/engines.XXXX")
chmod 755 "$scratch"

stop_engine() {
    [ -n "$engine_pid" ] || return 0
    kill "$engine_pid" "${helper_pids[@]}" 2>/dev/null || true
    helper_pids=()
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
        [ $SECONDS -lt $deadline ] || fail "$engine: waited in vain for $what"$'\n'"$(tail "$home"/*.log ./*.log)"
        sleep 0.2
    done
}

make_certificates() {
    local new_key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1)
    openssl req -x509 "${new_key[@]}" -subj /CN=authority -keyout ca-key.pem -out ca.pem
    for name in server-cert:server-key cert:key; do
        openssl req -x509 "${new_key[@]}" -subj "/CN=${name%:*}" -CA ca.pem -CAkey ca-key.pem -keyout "${name#*:}.pem" \
            -out "${name%:*}.pem" -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
    done
}

# Starts an sshd whose sessions find this engine, and writes an ssh that knows its keys.
start_sshd() {
    for key in host-key user-key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
    echo "[127.0.0.1]:2222 $(cat host-key.pub)" >known-hosts
    mkdir -p /run/sshd bin
    printf '#!/bin/sh\nexec %s -F none -i %s -o UserKnownHostsFile=%s "$@"\n' \
        "$(command -v ssh)" "$home/user-key" "$home/known-hosts" >bin/ssh
    chmod +x bin/ssh
    "$(command -v sshd)" -D -e -f /dev/null -h "$home/host-key" -o ListenAddress=127.0.0.1:2222 -o PidFile=none \
        -o StrictModes=no -o "AuthorizedKeysFile=$home/user-key.pub" -o "SetEnv=DOCKER_HOST=unix://$1 PATH=$PATH" &
    helper_pids+=($!)
}

start_engine() {
    local socket=$home/run/engine.sock
    echo '{}' >daemon.json
    local dockerd=(dockerd --config-file "$home/daemon.json" --data-root "$home/data" --exec-root "$home/run/state"
        --pidfile "$home/run/engine.pid" --host "unix://$socket" --iptables=false --bridge=none)
    # This engine's machine has other files at the paths of the runs, and no other engine.
    local far=(unshare --mount sh -c 'mount -t tmpfs none "$0" && mount -t tmpfs none /run && exec "$@"' "$home/work")
    local podman=(podman --root "$home/data" --runroot "$home/run/state" --tmpdir "$home/run/tmp" --storage-driver overlay
        --runtime runc --cgroup-manager cgroupfs --events-backend file system service --time 0 "unix://$socket")
    case $engine in
    rootless-docker)
        # The copied-up /run still links to the machine's own engine, which must stay out of reach.
        "${as_owner[@]}" rootlesskit --net=host --copy-up=/etc --copy-up=/run --propagation=rslave \
            sh -c 'rm -f /run/docker /run/docker.sock /run/containerd /run/xtables.lock; exec "$@"' sh \
            "${dockerd[@]}" &
        ;;
    rootless-podman) "${as_owner[@]}" "${podman[@]}" & ;;
    podman) "${as_owner[@]}" unshare --mount "${podman[@]}" & ;;
    userns-remap) "${far[@]::5}" "$home/run/unused" "${dockerd[@]}" --userns-remap "$user" & ;;
    in-container) "${far[@]}" "${dockerd[@]}" & ;;
    tls | slow-tls)
        make_certificates
        runner=(DOCKER_HOST=tcp://127.0.0.1:2376 DOCKER_TLS_VERIFY=1 "DOCKER_CERT_PATH=$home")
        if [ "$engine" = slow-tls ]; then
            python3 "$here/bench/slow_link.py" tcp://127.0.0.1:2376 2377 50 &
            helper_pids+=($!)
            runner+=(DOCKER_HOST=tcp://127.0.0.1:2377)
        fi
        "${far[@]}" "${dockerd[@]}" --host tcp://127.0.0.1:2376 --tlsverify --tlscacert "$home/ca.pem" \
            --tlscert "$home/server-cert.pem" --tlskey "$home/server-key.pem" &
        ;;
    ssh)
        start_sshd "$socket"
        runner=(DOCKER_HOST=ssh://root@127.0.0.1:2222 "PATH=$home/bin:$PATH")
        "${far[@]}" "${dockerd[@]}" &
        ;;
    *) fail "there is no engine $engine" ;;
    esac >engine.log 2>&1
    engine_pid=$!
    wait_for "the engine" "${as_owner[@]}" docker version
    docker save $image | "${as_owner[@]}" docker load >/dev/null
    runner=(env "${runner[@]}" "$scratch/sandbox")
    # The runner's container has this machine's work folder at a path that the engine's machine does not know.
    [ "$engine" != in-container ] || runner=(docker run --rm --interactive --network none --name runner --workdir /job
        --volume "$home/job:/job" --volume "$socket:/var/run/docker.sock" --volume "$scratch/sandbox:/bin/sandbox"
        --volume "$scratch/cache:/root/.cache" "$image" sandbox)
}

write_task() {
    mkdir task
    echo 1 >task/seed.txt
    head -c 1000000 /dev/urandom >task/data
    cat >task/evaluator.py <<'PYTHON'
import os

def evaluate(path):
    assert os.path.getsize("/eval/data") == 1000000, "the scorer lacks the task's data"
    assert not os.access("/workspace/TASK.md", os.R_OK), "the scorer can read the workspace"
    return {"combined_score": float(open(path).read())}
PYTHON
    echo "{description: Write a large number., solution: seed.txt, scorer: {python: evaluator.py},
        environment: {image: '$image'}}" >task/task.yaml
    echo '{"steps": [{"tools": [{"name": "Bash", "input": {"command": "echo 7 > solution.txt; ./run_eval.sh"}}]},
        {"text": "Done."}]}' >script.json
}

sandbox() { "${as_owner[@]}" "${runner[@]}" "$@" >>sandbox.log 2>&1 || fail "$engine: $(tail -n 30 sandbox.log)"; }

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
    ! "${as_owner[@]}" docker volume ls --quiet | grep -v '^sandbox-cli-' || fail "$engine: $1 left a volume"
    "${as_owner[@]}" rm -r "$1"
    echo "$engine: $1: ok"
}

try_cli() {
    sandbox run task --out cli --script script.json
    expect cli 's["final_score"] == 7 and s["actual_turns"] == 2 and s["native_session_files"]'
    finish cli
}

try_command() {
    local accept=()
    if ! "${as_owner[@]}" "${runner[@]}" score task --memory 200m >limit.log 2>&1; then
        grep -q -e --accept-ignored-limits limit.log || fail "$engine: $(cat limit.log)"
        accept=(--accept-ignored-limits)
    fi
    sandbox run task --out command --memory 200m "${accept[@]}" --command '
        [ "$(id -u)" != 0 ] && ! touch /eval/x || exit
        python3 -c "b\"x\" * (400 << 20)" && touch unlimited
        python3 -c "import os; [(os.mkdir(\"d\" * 200), os.chdir(\"d\" * 200)) for _ in range(19)]"
        mkdir -p a/b ~/c; touch a/b/file; umask 077; rm solution.txt; echo 5 > solution.txt; chmod 000 a/b a ~/c'
    expect command 's["final_score"] == 5'
    if [ -e command/workspace/unlimited ]; then
        expect command '"limit_ignored" in s["flags"]'
        grep -q 'nothing here limits memory' sandbox.log || fail "$engine: memory is not named as ignored"
        echo "$engine: the memory limit is ignored, which is refused unless it is accepted"
    elif grep -q 'nothing here limits memory' command/events.jsonl; then
        fail "$engine: a memory limit that holds is reported as ignored"
    fi
    finish command
}

try_kill() {
    "${as_owner[@]}" "${runner[@]}" run task --out killed --command '
        if [ -d begun ]; then echo 4 > begun/n && cp begun/n solution.txt; exit; fi
        mkdir -m 700 begun; touch begun/n; echo 3 > solution.txt; sleep 600' >>sandbox.log 2>&1 &
    local pid=$!
    wait_for "a polled version" test -e killed/checkpoints/0001/verdict.json -a -e killed/workspace/begun/n
    if [ "$engine" = in-container ]; then "${as_owner[@]}" docker kill runner >/dev/null; else kill -KILL $pid; fi
    wait $pid 2>/dev/null || true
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

try_doctor() {
    local expected=copy
    [[ $engine != *podman && $engine != rootless-* ]] || expected=bind
    sandbox doctor
    grep "workspace  *$expected, since" sandbox.log || fail "$engine: $(cat sandbox.log)"
}

try_sweep() {
    echo '{tasks: [task], agents: [{name: a, command: "echo 2 > solution.txt"}], repeats: 6}' >sweep.yaml
    sandbox sweep sweep.yaml --out sweep --jobs 6 --retries 0
    expect sweep/task/a/6 's["final_score"] == 2 and s["cpu_model"]'
    finish sweep
}

install "$binary" "$scratch/sandbox"
mkdir -p "$scratch/cache/sandbox"
cp -r "${XDG_CACHE_HOME:-$HOME/.cache}/sandbox/cli" "$scratch/cache/sandbox"
chown -R "$user:" "$scratch/cache"

for engine in "$@"; do
    home=$scratch/$engine
    [[ $engine = rootless-* ]] && owner=$user || owner=root
    as_owner=(setpriv --reuid "$owner" --regid "$owner" --clear-groups env -i "PATH=$PATH" "HOME=$home" "USER=$owner"
        "XDG_RUNTIME_DIR=$home/run" "XDG_CACHE_HOME=$scratch/cache" "DOCKER_HOST=unix://$home/run/engine.sock")
    runner=()
    mkdir -p "$home"/{run/unused,work,job}
    [ "$engine" = in-container ] && work=$home/job || work=$home/work
    cd "$work"
    write_task
    cd "$home"
    chown -R "$owner:" "$home"
    start_engine
    cd "$work"
    try_doctor
    try_command
    try_kill
    try_cli
    try_shell
    try_sweep
    stop_engine
    chown -R "$user:" "$scratch/cache"
done

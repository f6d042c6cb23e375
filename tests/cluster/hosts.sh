# Simulates hosts for the scripts beside this one, which source it with the binary as their first argument.
# All of it lives in namespaces of its own, so the machine's network and engine stay as they are.
set -euo pipefail

fail() { echo "cluster: $*" >&2; exit 1; }
say() { printf '%4ds  %s\n' $SECONDS "$*"; }

need() { "$(dirname "$0")/../../scripts/need.sh" "$@"; }

# Runs the script again in the namespaces, after `prepare`, which still has the network and the machine's engine.
isolate() {
    if [ $$ = 1 ]; then
        ip link set lo up
        ip link add lan type bridge
        ip address add 10.77.0.1/24 dev lan
        ip link set lan up
        printf '127.0.0.1 localhost\n10.77.0.1 login\n' >"$scratch/hosts"
        for number in 1 2 3; do echo "10.77.0.1$number node$number" >>"$scratch/hosts"; done
        mount --bind "$scratch/hosts" /etc/hosts
        mount -t tmpfs tmpfs /run
        hostname login
        cd "$scratch"
        return
    fi
    [ "$(id -u)" = 0 ] || exec sudo --non-interactive --preserve-env "$0" "$@"
    need ip=iproute2 tini=tini dockerd=docker.io
    scratch=$(mktemp -d /var/tmp/cluster.XXXX)
    trap clean_up EXIT
    mkdir "$scratch/bin" "$scratch/home"
    cp "$1" "$scratch/bin/sandbox"
    prepare
    env --ignore-environment PATH="$scratch/bin:/usr/sbin:/sbin:$PATH" HOME="$scratch/home" scratch="$scratch" \
        unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc "$0" "$@"
    exit
}

clean_up() {
    find /sys/fs/cgroup -depth -type d -path "*/${scratch##*/}*" -delete 2>/dev/null || true
    rm -rf --one-file-system "$scratch"
}

wait_for() {
    local what=$1 deadline=$((SECONDS + 400))
    shift
    until "$@" >/dev/null 2>&1; do
        [ $SECONDS -lt $deadline ] || fail "waited in vain for $what"$'\n'"$(tail -n 15 ./*.log out*/.slurm/*.log 2>&1)"
        sleep 0.2
    done
}

declare -A inits

power_on() {
    local name=node$1
    unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc sh -ec '
        mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /tmp; mount --make-rshared /
        hostname "$0"; ip link set lo up; touch "$0.on"; exec tini -- sleep infinity' "$name" 2>/dev/null &
    wait_for "$name" test -e "$name.on"
    inits[$1]=$(pgrep --parent $!)
    ip link add "$name" master lan up type veth peer name eth0 netns "${inits[$1]}"
    on "$1" sh -c "ip address add 10.77.0.1$1/24 dev eth0; ip link set eth0 up; ip route add default via 10.77.0.1"
}

power_off() { kill -KILL "${inits[$1]}"; }

on() { nsenter --target "${inits[$1]}" --net --mount --uts --ipc --pid --wdns="$scratch" "${@:2}"; }

# Starts a host's engine, which has no image and no way to get one.
start_engine() {
    echo '{}' >daemon.json
    on "$1" dockerd --config-file daemon.json --data-root "$scratch/engine$1" --cgroup-parent "/${scratch##*/}-$1" \
        --iptables=false --bridge=none >"engine$1.log" 2>&1 &
}

# The solution is a number, which is its score. An agent that reads /data can be held up from outside.
write_task() {
    mkdir -p "$1" "$1/../data"
    echo 1 >"$1/seed.txt"
    printf 'def evaluate(path):\n    return {"combined_score": float(open(path).read())}\n' >"$1/evaluator.py"
    echo "{name: count, description: Write a large number., solution: seed.txt, scorer: {python: evaluator.py},
        environment: {image: 'sandbox-base:local', mounts: '../data:/data'}}" >"$1/task.yaml"
}

# Runs Python on `trials`, each trial's events, and `summaries`.
check() {
    python3 - "$1" <<PYTHON || fail "$1: $2"
import json, pathlib, sys
runs = sorted(pathlib.Path(sys.argv[1]).glob("[!.]*/*/*"))
trials = [[json.loads(line) for line in (run / "events.jsonl").open()] for run in runs]
summaries = [json.loads((run / "run_summary.json").read_text()) for run in runs]
def count(events, kind, **fields):
    return sum(event["event"] == kind and fields.items() <= event.items() for event in events)
assert $3, [[event["event"] for event in events] for events in trials[:3]]
PYTHON
    say "$2"
}

check_completed() {
    check "$1" "exactly $2 trials completed, each once, and on one image" "(
        len(runs) == $2 and not any(run.is_symlink() for run in runs)
        and all(summary['final_score'] == 2 for summary in summaries)
        and all(count(events, 'confirmed') == count(events, 'ended', status='completed') == 1 for events in trials)
        and len({summary['agent_image_id'] for summary in summaries}) == 1)"
}

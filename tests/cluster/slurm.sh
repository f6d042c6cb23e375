#!/usr/bin/env bash
# Sweeps on a real Slurm, whose simulated hosts each have their own engine. Usage: slurm.sh BINARY [short]
. "$(dirname "$0")/hosts.sh"

prepare() {
    need slurmctld=slurmctld slurmd=slurmd sbatch=slurm-client munged=munge
    write_task "$scratch/task"
    "$scratch/bin/sandbox" build "$scratch/task" --agent command --out "$scratch/exported" >/dev/null
}
isolate "$@"

hosts=3
[ "${2:-}" != short ] || hosts=2
export SLURM_CONF=$scratch/slurm.conf CLAUDE_CODE_OAUTH_TOKEN=made-up-token-for-the-cluster

start_slurm() {
    cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket=$scratch/munge.socket,cred_expire=10
StateSaveLocation=$scratch/controller
SlurmdSpoolDir=$scratch/spool-%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
SlurmdTimeout=10
MessageTimeout=5
NodeName=node[1-$hosts] CPUs=2 RealMemory=1500
PartitionName=usual Nodes=ALL Default=YES
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF
    (umask 077 && head -c 1024 /dev/urandom >munge.key)
    munged --foreground --force --key-file=munge.key --socket="$scratch/munge.socket" --pid-file=munge.pid \
        --seed-file=munge.seed >munge.log 2>&1 &
    wait_for munge test -S munge.socket
    slurmctld -D >controller.log 2>&1 &
    for host in $(seq $hosts); do
        power_on "$host"
        start_engine "$host"
        on "$host" slurmd -D >"slurmd$host.log" 2>&1 &
    done
    for host in $(seq $hosts); do wait_for "engine $host" on "$host" docker version; done
    wait_for "idle nodes" is "$hosts" sinfo --noheader --partition usual --states idle --format %D
    say "Slurm runs on $hosts hosts"
}

is() { [ "$("${@:2}")" = "$1" ]; }
containers() { on "$1" docker ps --quiet | wc -l; }
has_begun() { [ "$(find "$out"/count/two/*/workspace/began | wc -l)" -ge "$1" ]; }
has_completed() { [ "$(grep -l '"status": "completed"' "$out"/count/two/*/run_summary.json | wc -l)" -ge "$1" ]; }
was_interrupted() { grep -q '"event":"ended".*"status":"interrupted"' "$out"/count/two/*/events.jsonl; }
hold() { touch data/hold; }
release() { rm data/hold; }

# Submits a sweep, given its directory, the trials, the workers, and more arguments for sbatch. The entry `model` never
# runs, but a worker that lacks the token refuses the file.
submit() {
    out=$1
    cp -al exported "$out"
    cat >"$out.yaml" <<YAML
tasks: task
repeats: $2
grant: mounts
agents:
  - {name: two, command: "touch began; sleep 1; while [ -e /data/hold ]; do sleep 0.2; done; echo 2 > solution.txt"}
  - {name: model, upstream: "http://127.0.0.1:1"}
YAML
    sandbox sweep "$out.yaml" --out "$out" --only '*/two' --jobs 2 --lease 10s --slurm "$3" \
        -- --cpus-per-task=1 --mem=1000 "${@:4}" >"$out.log" 2>&1 &
    watcher=$!
    wait_for "the job" grep -q 'Submitted job' "$out.log"
    job=$(sed -n 's/Submitted job \([0-9]*\).*/\1/p' "$out.log")
}

finish() {
    wait $watcher || fail "the sweep failed: $(tail -n 20 "$out.log" "$out"/.slurm/*)"
    check_completed "$out" "$1"
}

verify_on() {
    srun --nodes="$1" --cpus-per-task=1 --mem=1000 --output="$out-verify-%t.json" --error="$out-verify-%t.log" \
        sandbox verify "$out" --json --grant mounts --share "$out-findings" --images-from "$out" || fail "$(tail "$out"-verify-*)"
    python3 - "$2" "$out"-verify-*.json <<'PYTHON' || fail "verify did not accept each trial once"
import json, sys
trials, results = int(sys.argv[1]), [json.load(open(path)) for path in sys.argv[2:]]
assert all(result["counts"] == {"holds": trials} for result in results)
assert sum("another verifier" not in str(one["notes"]) for result in results for one in result["records"]) == trials
PYTHON
    say "$1 verifiers divided the $2 trials, and accept them"
}

keeps_to_its_allocation() {
    local limits
    limits=$(on 1 sh -c 'docker inspect --format "{{.HostConfig.CpusetCpus}} {{.HostConfig.Memory}}" $(docker ps -q)')
    [[ $(sort -u <<<"$limits") =~ ^[0-9]+\ $((450 << 20))$ ]] || fail "two containers have these cores and bytes: $limits"
    say "containers keep to the allocation's one core and 1000 MiB"
}

hides_the_token() {
    local shown
    shown=$(scontrol show job "$job" && scontrol write batch_script "$job" -)
    grep -q -- --slurm-worker <<<"$shown" || fail "Slurm shows no script: $shown"
    ! grep -q "$CLAUDE_CODE_OAUTH_TOKEN" <<<"$shown" || fail "Slurm shows the token"
    ! grep -rqI "$CLAUDE_CODE_OAUTH_TOKEN" "$out" || fail "the sweep's directory holds the token"
    say "the token is in no script, job description or record"
}

short_run() {
    hold
    submit out-short 6 2
    wait_for "four agents" has_begun 4
    keeps_to_its_allocation
    hides_the_token
    kill -INT $watcher
    wait $watcher && fail "Ctrl-C gave exit code 0"
    grep -q "scancel $job" "$out.log" || fail "Ctrl-C did not say how to cancel: $(cat "$out.log")"
    is 2 containers 1 || fail "Ctrl-C stopped the workers"
    say "Ctrl-C leaves the job running, and says how to cancel it"

    # Slurm sends this signal before a time limit.
    scancel --batch --signal=USR1 "${job}_1"
    wait_for "the requeued worker" is 1 squeue --noheader --Format RestartCnt: --jobs "${job}_1"
    release
    sandbox show "$out" --follow >show.log 2>&1 &
    watcher=$!
    finish 6
    check "$out" "a warned worker ended its 2 trials as interrupted, and they were resumed" \
        "sum(count(events, 'ended', status='interrupted') * count(events, 'resumed') for events in trials) == 2"
    scancel "$job"
    verify_on 2 6
}

time_limit_and_preemption() {
    hold
    submit out-limit 2 1 --time=1
    wait_for "the time limit" was_interrupted
    release
    finish 2
    say "the worker that met its time limit was requeued, and resumed its trials"

    hold
    submit out-preempted 2 1 --nodelist=node1
    wait_for "two agents" has_begun 2
    srun --partition=urgent --nodelist=node1 --exclusive --mem=1000 true 2>urgent.log
    was_interrupted || fail "preemption did not end the trials as interrupted"
    release
    finish 2
    say "the preempted worker was requeued, and resumed its trials"
}

lost_hosts() {
    submit out-lost 60 3
    wait_for "ten trials" has_completed 10
    hold
    wait_for "every job to be held up" sh -c "sleep 4; [ \$(find $out/count/two -maxdepth 1 -type l | wc -l) = 6 ]"
    power_off 2
    on 3 sh -c 'kill -KILL $(cat /run/slurmd.pid)'
    say "host 2 is off, and host 3 has lost its slurmd"
    wait_for "Slurm to give up on both" is 2 sinfo --noheader --partition usual --states down --format %D
    is 2 containers 3 || fail "the worker that Slurm gave up on was to go on"
    on 3 slurmd -D -c >>slurmd3.log 2>&1 &
    release
    finish 60
    check "$out" "the trials of the host that went off were resumed elsewhere" \
        "sum(count(events, 'resumed') for events in trials) >= 2"
    scancel "$job"
    verify_on 2 60
}

start_slurm
short_run
if [ "${2:-}" != short ]; then
    time_limit_and_preemption
    lost_hosts
fi
say "Slurm: all holds"

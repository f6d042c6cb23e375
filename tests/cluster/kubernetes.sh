#!/usr/bin/env bash
# Runs examples/kubernetes/job.yaml, unchanged, on a real Kubernetes of one simulated host. Usage: kubernetes.sh BINARY
. "$(dirname "$0")/hosts.sh"

repository=$(realpath "$(dirname "$0")/../..")

prepare() {
    need containerd=containerd catatonit=catatonit /usr/lib/cni/bridge=containernetworking-plugins openssl=openssl
    local program programs=${XDG_CACHE_HOME:-$HOME/.cache}/sandbox/cluster/kubernetes
    if ! [ -e "$programs/bin/kubelet" ]; then
        command -v micromamba >/dev/null || fail "Kubernetes comes from conda-forge, which needs micromamba"
        micromamba create -q -y -p "$programs" -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd
    fi
    for program in etcd kubectl kubelet kube-{apiserver,controller-manager,scheduler}; do
        ln -s "$programs/bin/$program" "$scratch/bin/"
    done
    "$repository/images/worker/make.sh" "$scratch/bin/sandbox" sandbox-base:local >/dev/null
    docker save --output "$scratch/worker.tar" sandbox-worker:local

    write_task "$scratch/shared/task"
    cat >"$scratch/shared/sweep.yaml" <<YAML
tasks: task
repeats: 8
grant: mounts
agents: {name: two, command: "touch began; while [ -e /data/hold ]; do sleep 0.2; done; echo 2 > solution.txt"}
YAML
    "$scratch/bin/sandbox" build "$scratch/shared/sweep.yaml" --out "$scratch/shared/results" >/dev/null
}
isolate "$@"

export KUBECONFIG=$scratch/kubeconfig
token=made-up-token-for-the-cluster

start_control_plane() {
    local key
    key=$(openssl rand -hex 16)
    echo "$key,admin,admin,system:masters" >users.csv
    openssl genrsa -out accounts.key 2048 2>/dev/null
    cat >kubeconfig <<YAML
---
{apiVersion: v1, kind: Config, current-context: test, contexts: [{name: test, context: {cluster: test, user: admin}}],
 clusters: [{name: test, cluster: {server: "https://10.77.0.1:6443", insecure-skip-tls-verify: true}}],
 users: [{name: admin, user: {token: "$key"}}]}
YAML
    etcd --data-dir etcd --unsafe-no-fsync >etcd.log 2>&1 &
    kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates --advertise-address 10.77.0.1 \
        --token-auth-file users.csv --authorization-mode RBAC --service-cluster-ip-range 10.78.0.0/24 \
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
        --service-account-issuer https://login --allow-privileged >apiserver.log 2>&1 &
    wait_for "the API server" kubectl get --raw /readyz
    kube-controller-manager --kubeconfig kubeconfig --leader-elect=false >controllers.log 2>&1 &
    kube-scheduler --kubeconfig kubeconfig --leader-elect=false >scheduler.log 2>&1 &
}

# The kubelet sets these for the whole machine, so it is shown files that hold what it wants.
mask_sysctls() {
    local pair
    for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        on 1 sh -c 'file=$(mktemp); echo "$1" >"$file"; mount --bind "$file" "/proc/sys/$0"' "${pair%=*}" "${pair#*=}"
    done
}

start_node() {
    power_on 1
    mask_sysctls
    # What the kubelet and the network plug-ins write there stays off the machine.
    on 1 sh -c 'mount -t tmpfs tmpfs /var/log; mount -t tmpfs tmpfs /var/lib; mount -t tmpfs tmpfs /usr/libexec'
    mkdir cni
    echo '{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods",
        "ipam": {"type": "host-local", "subnet": "10.79.0.0/24"}}]}' >cni/pods.conflist
    cat >containerd.toml <<TOML
version = 2
root = "$scratch/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/sandbox-pause:local"
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$scratch/cni"}
TOML
    on 1 containerd --config containerd.toml >containerd.log 2>&1 &
    wait_for containerd on 1 ctr version
    write_pause_image
    for image in pause worker; do on 1 ctr --namespace k8s.io images import $image.tar >/dev/null; done
    cat >kubelet.yaml <<YAML
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, cgroupsPerQOS: false, enforceNodeAllocatable: [],
 oomScoreAdj: 0, failSwapOn: false, makeIPTablesUtilChains: false, imageGCHighThresholdPercent: 100,
 evictionHard: {memory.available: 1Mi}, authorization: {mode: AlwaysAllow},
 authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}}
YAML
    on 1 kubelet --config kubelet.yaml --kubeconfig kubeconfig --root-dir "$scratch/kubelet" >kubelet.log 2>&1 &
    wait_for "the node" kubectl wait --for condition=Ready node/node1
    wait_for "the namespace" kubectl get serviceaccount default
    say "Kubernetes has a node"
}

# The image is made here, so that no registry has to be reached.
write_pause_image() {
    mkdir pause
    tar --create --dereference --file pause/layer.tar --directory /usr/bin catatonit
    echo "{\"architecture\": \"$(dpkg --print-architecture)\", \"os\": \"linux\", \"config\": {\"Entrypoint\": [\"/catatonit\", \"-P\"]},
        \"rootfs\": {\"type\": \"layers\", \"diff_ids\": [\"sha256:$(sha256sum <pause/layer.tar | cut -c-64)\"]}}" >pause/config.json
    echo '[{"Config": "config.json", "RepoTags": ["sandbox-pause:local"], "Layers": ["layer.tar"]}]' >pause/manifest.json
    tar --create --file pause.tar --directory pause config.json layer.tar manifest.json
}

has_begun() { [ "$(find shared/results/count/two/*/workspace/began | wc -l)" -ge "$1" ]; }

start_control_plane
start_node
touch shared/data/hold
kubectl create secret generic sandbox-login --from-literal token=$token >/dev/null
kubectl apply --filename - >/dev/null <<YAML
---
{apiVersion: v1, kind: List, items: [
  {apiVersion: v1, kind: PersistentVolume, metadata: {name: shared},
   spec: {capacity: {storage: 5Gi}, accessModes: [ReadWriteMany], hostPath: {path: "$scratch/shared"}}},
  {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: sandbox-shared},
   spec: {accessModes: [ReadWriteMany], volumeName: shared, resources: {requests: {storage: 5Gi}}}}]}
YAML
kubectl apply --filename "$repository/examples/kubernetes/job.yaml" >/dev/null
# A worker with one core and 4 GiB runs two trials at once.
wait_for "both workers' agents" has_begun 4
pod=$(kubectl get pods --output name | head -n 1)
[ "$(kubectl exec "$pod" --container worker -- printenv CLAUDE_CODE_OAUTH_TOKEN)" = $token ] || fail "no token arrived"
! kubectl get pods,jobs --output yaml | grep $token || fail "Kubernetes shows the token"
say "two workers run, with the token from the Secret"

kubectl delete "$pod" >/dev/null
rm shared/data/hold
wait_for "the job" kubectl wait --for condition=Complete job/sandbox-sweep
check_completed shared/results 8
check shared/results "the deleted pod's 2 trials were interrupted, and resumed" \
    "sum(count(events, 'ended', status='interrupted') * count(events, 'resumed') for events in trials) == 2"
say "Kubernetes: all holds"

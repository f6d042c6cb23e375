# Workers for one sweep, each with an engine of its own. docs/guides/clusters.md has the steps.
apiVersion: batch/v1
kind: Job
metadata:
  name: sandbox-sweep
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      # The sweep's file or the login is wrong, which no restart mends.
      - {action: FailJob, onExitCodes: {containerName: worker, operator: In, values: [2]}}
      # Trials are missing, which this worker has already retried.
      - {action: FailIndex, onExitCodes: {containerName: worker, operator: In, values: [75]}}
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: engine
          image: sandbox-worker:local
          restartPolicy: Always
          # Drop the last two for a task that needs a network, or an image that was not exported.
          args: [dockerd, --host=unix:///run/engine/docker.sock, --bridge=none, --iptables=false]
          securityContext: {privileged: true}
          resources:
            requests: {cpu: 900m, memory: 4Gi}
          startupProbe:
            exec: {command: [docker, --host=unix:///run/engine/docker.sock, version]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          volumeMounts:
            # The engine mounts a trial's folders, so it must see them where the worker does.
            - {name: shared, mountPath: /shared}
            - {name: socket, mountPath: /run/engine}
            - {name: images, mountPath: /var/lib/docker}
      containers:
        - name: worker
          image: sandbox-worker:local
          workingDir: /shared
          args: [sandbox, sweep, sweep.yaml, --out, results]
          env:
            - {name: DOCKER_HOST, value: "unix:///run/engine/docker.sock"}
            - {name: XDG_CACHE_HOME, value: /shared/cache}
            - name: CLAUDE_CODE_OAUTH_TOKEN
              valueFrom: {secretKeyRef: {name: sandbox-login, key: token}}
            - name: SANDBOX_CPUS
              valueFrom: {resourceFieldRef: {containerName: engine, resource: requests.cpu}}
            - name: SANDBOX_MEMORY
              valueFrom: {resourceFieldRef: {containerName: engine, resource: requests.memory}}
          volumeMounts:
            - {name: shared, mountPath: /shared}
            - {name: socket, mountPath: /run/engine}
      volumes:
        - {name: shared, persistentVolumeClaim: {claimName: sandbox-shared}}
        - {name: socket, emptyDir: {}}
        - {name: images, emptyDir: {}}

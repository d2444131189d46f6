# An attached program with watchdogd as a native sidecar, which needs Kubernetes 1.29 or later.
# Replace the images. For a Deployment or a Job, use the pod's spec as the template.
apiVersion: v1
kind: ConfigMap
metadata:
  name: watchdogd
data:
  # The sidecar picks up changes by itself. `watchdogd init config -` prints every setting.
  config.toml: |
    [policy]
    # The attached program cancels and sends again itself, so the sidecar needs no API key.
    stuck = "resend"
    failed = "resend"
    # After a crash, only free the agent for the program's restart.
    orphaned = "cancel"
---
apiVersion: v1
kind: Pod
metadata:
  name: agent
  labels:
    app.kubernetes.io/name: agent
spec:
  # Lets the sidecar see the agent's shells, and so tell a lost one from a slow one.
  shareProcessNamespace: true
  # The program stops first, and watchdogd then needs up to 35 s.
  terminationGracePeriodSeconds: 75
  # One uid for both: a store is private to its user.
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile:
      type: RuntimeDefault

  initContainers:
    # Node does not start if the file is missing, so it is there before the program starts.
    - name: attach-file
      image: watchdogd:local
      command: [sh, -c, "watchdogd init attach - >/state/attach.cjs"]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: state
          mountPath: /state

    - name: watchdogd
      image: watchdogd:local
      restartPolicy: Always
      # The program starts only once its sidecar is running, so a bad config must not end that.
      args: [--report-on-bad-config, --listen, "0.0.0.0:9477"]
      ports:
        - name: watchdogd
          containerPort: 9477
      # A startup probe would hold the program back, and a readiness probe take it out of service.
      livenessProbe:
        httpGet:
          path: /healthz
          port: 9477
        initialDelaySeconds: 60
        periodSeconds: 20
        timeoutSeconds: 5
        failureThreshold: 3
      resources:
        requests:
          cpu: 20m
          memory: 64Mi
        # Cancelling what a crash left starts the SDK's bridge for a moment.
        limits:
          memory: 1Gi
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        # Add `readOnly: true` if the policy only reports.
        - name: stores
          mountPath: /stores
        - name: state
          mountPath: /state
        # The whole folder: a subPath mount is never updated.
        - name: config
          mountPath: /etc/watchdogd
          readOnly: true
        - name: tmp
          mountPath: /tmp

  containers:
    - name: program
      image: your-program:local
      workingDir: /workspace
      env:
        - name: HOME
          value: /home/agent
        - name: NODE_OPTIONS
          value: --require /state/attach.cjs
        - name: WATCHDOGD_STATE_DIR
          value: /state
        - name: CURSOR_API_KEY
          valueFrom:
            secretKeyRef:
              name: cursor
              key: api-key
      volumeMounts:
        - name: stores
          mountPath: /home/agent/.cursor/projects
        - name: state
          mountPath: /state
        - name: workspace
          mountPath: /workspace

  # These outlive a container, but not the pod. If you keep `stores` on a claim, keep `state` too.
  volumes:
    - name: stores
      emptyDir: {}
    - name: state
      emptyDir: {}
    - name: tmp
      emptyDir: {}
    - name: workspace
      emptyDir: {}
    - name: config
      configMap:
        name: watchdogd

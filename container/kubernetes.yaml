# A program of the SDK with watchdogd as a native sidecar, which needs Kubernetes 1.29 or later.
# Replace the two images. For a Deployment or a Job, use the pod's spec as the template.
apiVersion: v1
kind: ConfigMap
metadata:
  name: watchdogd
data:
  # The sidecar picks up changes by itself. `watchdogd init config -` prints every setting.
  config.toml: |
    [policy]
    stuck = "cancel"
    # blocked_owner = "terminate"
---
apiVersion: v1
kind: Pod
metadata:
  name: agent
  labels:
    app.kubernetes.io/name: agent
spec:
  # Lets the sidecar see which process owns a run, which `terminate` needs.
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
        # Each cancel starts the SDK's bridge for a moment, and up to four run at once.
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
        - name: CURSOR_API_KEY
          valueFrom:
            secretKeyRef:
              name: cursor
              key: api-key
      volumeMounts:
        - name: stores
          mountPath: /home/agent/.cursor/projects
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

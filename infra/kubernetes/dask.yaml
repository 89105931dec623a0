# A Dask cluster for lassoflow. See docs/scaling.md.
# The image is built from infra/Dockerfile; name your registry's copy in its place.

apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lassoflow-home
spec:
  # The driver and every worker mount it at the same path.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 200Gi
---
apiVersion: v1
kind: Service
metadata:
  name: lassoflow-scheduler
spec:
  selector:
    app.kubernetes.io/name: lassoflow
    app.kubernetes.io/component: scheduler
  ports:
    - { name: dask, port: 8786 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lassoflow-scheduler
spec:
  replicas: 1
  # Two schedulers behind one service would split the workers between them.
  strategy: { type: Recreate }
  selector:
    matchLabels:
      app.kubernetes.io/name: lassoflow
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lassoflow
        app.kubernetes.io/component: scheduler
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: scheduler
          image: lassoflow:0.3.0
          command: [dask, scheduler]
          args: [--port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:8787"]
          env:
            # A search waits this long for a worker whose node has vanished.
            - { name: DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL, value: 2 minutes }
          ports:
            - { name: dask, containerPort: 8786 }
          readinessProbe:
            tcpSocket: { port: dask }
          resources:
            requests: { cpu: 500m, memory: 2Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lassoflow-worker
spec:
  replicas: 4
  selector:
    matchLabels:
      app.kubernetes.io/name: lassoflow
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lassoflow
        app.kubernetes.io/component: worker
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: lassoflow:0.3.0
          command: [dask, worker]
          args:
            - tcp://lassoflow-scheduler:8786
            - --nthreads=4
            - --worker-port=8788
            - --local-directory=/scratch
            - --memory-limit=16GiB
            - --no-nanny
            - --no-dashboard
            - --dashboard-address=127.0.0.1:8790
          ports:
            - { name: dask, containerPort: 8788 }
          resources:
            requests: { cpu: "4", memory: 16Gi, ephemeral-storage: 100Gi }
            limits: { memory: 16Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /lassoflow }
            - { name: scratch, mountPath: /scratch }
      volumes:
        - name: home
          persistentVolumeClaim: { claimName: lassoflow-home }
        - name: scratch
          emptyDir: {}
---
# Dask runs the code of whoever can connect to it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lassoflow-dask
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: lassoflow
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [scheduler, worker] }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: lassoflow
      ports:
        - { port: 8786 }
        - { port: 8788 }

# One training run on the cluster of dask.yaml. A retry skips the stages that finished.

apiVersion: batch/v1
kind: Job
metadata:
  name: lassoflow-train
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        # The network policy admits pods of this name.
        app.kubernetes.io/name: lassoflow
        app.kubernetes.io/component: driver
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: driver
          image: lassoflow:0.3.0
          command: [lassoflow, train]
          args: [--config=demo, --no-prefect]
          env:
            - { name: DASK_SCHEDULER_ADDRESS, value: "tcp://lassoflow-scheduler:8786" }
            # Your MLflow server. The embedded one uses SQLite, which is unsafe on network storage.
            - { name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000" }
          # For the data's stores and MLflow. Only the driver reads them.
          envFrom:
            - secretRef: { name: lassoflow-credentials, optional: true }
          resources:
            requests: { cpu: "4", memory: 16Gi }
            limits: { memory: 16Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /lassoflow }
      volumes:
        - name: home
          persistentVolumeClaim: { claimName: lassoflow-home }

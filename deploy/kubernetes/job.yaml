# An audited job on two nodes. Its image has LeakLedger installed, and it needs no token.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: registry.example.org/train:1.0
          command: [leakledger, run, --, python, train.py]
          env:
            - name: POD_NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: NODE_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            - name: JOB_NAME
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/job-name']" } }
            - name: JOB_UID
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']" } }
          resources:
            limits: { nvidia.com/gpu: 1 }
          volumeMounts:
            # Read-only, so that a job can connect to the socket and cannot replace it.
            - { name: leakledger, mountPath: /run/leakledger, readOnly: true }
      volumes:
        - name: leakledger
          hostPath: { path: /run/leakledger, type: DirectoryOrCreate }

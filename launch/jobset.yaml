# One TPU slice, with a pod on each host. launch/gke.sh fills in the values.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: $name
  annotations:
    alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool
spec:
  failurePolicy:
    maxRestarts: $restarts  # Each restart resumes from the latest checkpoint.
  replicatedJobs:
    - name: slice
      replicas: 1
      template:
        spec:
          parallelism: $hosts
          completions: $hosts
          backoffLimit: 0  # One lost pod restarts them all.
          template:
            spec:
              restartPolicy: Never
              terminationGracePeriodSeconds: 300  # Time to save after SIGTERM. A Spot preemption grants less.
              serviceAccountName: $service_account
              nodeSelector:
                cloud.google.com/gke-tpu-accelerator: $accelerator
                cloud.google.com/gke-tpu-topology: $topology
              containers:
                - name: ttig
                  image: $image
                  args: $arguments
                  ports:
                    - containerPort: 8471  # libtpu
                  resources:
                    limits:
                      google.com/tpu: $chips

apiVersion: example.org/v1alpha1
kind: AppDatabase
metadata:
  name: orders
  namespace: team-a
spec:
  cluster: workload

apiVersion: example.org/v1alpha1
kind: DatabaseServer
metadata:
  name: reports
  namespace: team-a
spec:
  host: reports.db.example.org
  dbSecret: reports-admin

apiVersion: example.org/v1alpha1
kind: GitSync
metadata:
  name: fleet
  namespace: team-a
spec:
  url: ssh://git@git.example.org/platform/fleet
  knownHosts: git.example.org ssh-ed25519 REPLACE-WITH-THE-HOST-KEY

apiVersion: v1
kind: ServiceAccount
metadata:
  name: provider-sakey
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provider-sakey
rules:
- apiGroups: [sakey.m.crossplane.io, sakey.crossplane.io]
  resources: ["*"]
  verbs: [get, list, watch, create, update, patch]
# Connection Secrets and credentials may be in any namespace.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: provider-sakey
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: provider-sakey}
subjects:
- {kind: ServiceAccount, name: provider-sakey}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: provider-sakey-leader-election
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: provider-sakey-leader-election
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: provider-sakey-leader-election}
subjects:
- {kind: ServiceAccount, name: provider-sakey}

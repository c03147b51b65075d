# Apply this to the remote cluster, in a namespace `apps` that exists there. The store's kubeconfig then
# carries a token of this ServiceAccount.
apiVersion: v1
kind: ServiceAccount
metadata: {name: sakey, namespace: apps}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sakey, namespace: apps}
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: sakey, namespace: apps}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sakey}
subjects:
- {kind: ServiceAccount, name: sakey, namespace: apps}

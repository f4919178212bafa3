# Needed unless `dry_run` is on.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-usher-write
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: node-usher-write
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-usher-write}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-usher}
---
# Events about Nodes live in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: node-usher-events
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: node-usher-events
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: node-usher-events}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-usher}

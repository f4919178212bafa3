# What node-usher may do in the cluster. Put the functions' identity in the group `node-usher`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-usher
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To name the budget that blocks an eviction.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  # To tell which attachments belong to the pods that stay.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: node-usher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-usher}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-usher}
---
# Events about Nodes live in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: node-usher
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: node-usher
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: node-usher}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-usher}
---
# A kubelet's Lease is its last sign of life, read before a node is fenced.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: node-usher
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: node-usher
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: node-usher}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-usher}
---
# The Lease that keeps load-balancer scans to one at a time. RBAC cannot limit `create` by name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: node-usher
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [node-usher]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: node-usher
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: node-usher}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-usher}

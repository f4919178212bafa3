# Needed with `fencing.enabled`. A kubelet's Lease is its last sign of life, read before its node is fenced.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: node-usher-fencing
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: node-usher-fencing
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: node-usher-fencing}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-usher}

# Always needed. The functions' identity must be in the group `node-usher`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-usher-read
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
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
  name: node-usher-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-usher-read}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-usher}

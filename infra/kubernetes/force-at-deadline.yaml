# Apply this beside rbac/ only with `departure.force_at_deadline: true`. A deletion ignores disruption budgets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-usher-force-at-deadline
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: node-usher-force-at-deadline
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-usher-force-at-deadline}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: node-usher}

# Keeps kubelets from adding, changing or removing labels and annotations under `node-usher/`. Without it, a node can
# spare itself with `node-usher/ignore`, or rewrite the record of which marks are ours. Needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: node-usher-protect-marks
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        # A write of the status can change labels and annotations too.
        resources: [nodes, nodes/status]
  matchConditions:
    - name: by-a-kubelet
      expression: "'system:nodes' in request.userInfo.groups"
  variables:
    - name: labels
      expression: "object.metadata.?labels.orValue({})"
    - name: annotations
      expression: "object.metadata.?annotations.orValue({})"
    - name: oldLabels
      expression: "oldObject == null ? {} : oldObject.metadata.?labels.orValue({})"
    - name: oldAnnotations
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
  validations:
    - expression: >-
        variables.labels.all(key, !key.startsWith('node-usher/') ||
          key in variables.oldLabels && variables.oldLabels[key] == variables.labels[key]) &&
        variables.oldLabels.all(key, !key.startsWith('node-usher/') || key in variables.labels)
      message: a kubelet may not add, change or remove labels under node-usher/
      reason: Forbidden
    - expression: >-
        variables.annotations.all(key, !key.startsWith('node-usher/') ||
          key in variables.oldAnnotations && variables.oldAnnotations[key] == variables.annotations[key]) &&
        variables.oldAnnotations.all(key, !key.startsWith('node-usher/') || key in variables.annotations)
      message: a kubelet may not add, change or remove annotations under node-usher/
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: node-usher-protect-marks
spec:
  policyName: node-usher-protect-marks
  validationActions: [Deny]

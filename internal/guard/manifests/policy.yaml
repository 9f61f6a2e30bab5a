{{- define "binding" }}
  validationActions: {{ if eq .Mode "warn" }}[Warn, Audit]{{ else }}[Deny]{{ end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: crds.guard.davit.dev, annotations: {{ json .Annotations }}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [DELETE]}
      # A dry run of creating the probe shows whether the policy is in force.
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [CREATE], resourceNames: [guardprobes.davit.dev]}
  validations:
    - expression: request.operation == 'DELETE'
      message: {{ json .ProbeAnswer }}
      reason: Forbidden
    - expression: {{ json (printf "request.operation != 'DELETE' || !(%s) || %s" .Guarded .Consented) }}
      messageExpression: {{ json .Refusal }}
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: crds.guard.davit.dev}
spec:
  policyName: crds.guard.davit.dev
  {{- template "binding" . }}
---
# A policy has no clock, so this one reads the time from the Leases that the API servers renew.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: expiry.guard.davit.dev}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: coordination.k8s.io/v1, kind: Lease}
  matchConstraints:
    resourceRules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [DELETE]}
  matchConditions:
    - name: guarded
      expression: {{ json .Guarded }}
    - name: consent
      expression: {{ json .Consented }}
  validations:
    - expression: {{ json (printf "timestamp(params.spec.renewTime) < %s" .Expiry) }}
      messageExpression: {{ json (printf "'The consent has expired. ' + %s" .Refusal) }}
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: expiry.guard.davit.dev}
spec:
  policyName: expiry.guard.davit.dev
  paramRef:
    namespace: kube-system
    selector: {matchLabels: {apiserver.kubernetes.io/identity: kube-apiserver}}
    parameterNotFoundAction: Allow
  {{- template "binding" . }}

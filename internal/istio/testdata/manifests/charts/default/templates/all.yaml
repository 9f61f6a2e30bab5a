{{- $v := mergeOverwrite (deepCopy .Values._internal_defaults_do_not_set) .Values }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: istiod-default-validator
  labels: {app: istiod, istio.io/tag: default}
webhooks:
  - name: validation.istio.io
    clientConfig: {service: {name: istiod, namespace: {{ .Release.Namespace }}, path: /validate}}
    failurePolicy: Ignore
    sideEffects: None
    admissionReviewVersions: [v1]

{{- define "connection" }}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # The guard adds its CA, and to a Service's address a path.
    {{- if .URL }}
    clientConfig: {url: {{ json .URL }}}
    {{- else }}
    clientConfig: {service: {namespace: davit-guard, name: davit-guard, port: 443}}
    {{- end }}
{{- end }}
{{- define "harmful" }}
    timeoutSeconds: 30
    rules: [{apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [UPDATE, DELETE]}]
    matchConditions:
      - name: guarded
        expression: {{ json .Guarded }}
      - name: can-do-harm
        expression: >-
          request.operation == 'DELETE' || object.spec.versions != oldObject.spec.versions ||
          object.spec.conversion.strategy != oldObject.spec.conversion.strategy ||
          object.spec.conversion.?webhook.?clientConfig.?url != oldObject.spec.conversion.?webhook.?clientConfig.?url ||
          object.spec.conversion.?webhook.?clientConfig.?service != oldObject.spec.conversion.?webhook.?clientConfig.?service ||
          object.spec.conversion.?webhook.?conversionReviewVersions != oldObject.spec.conversion.?webhook.?conversionReviewVersions ||
          oldObject.spec.conversion.?webhook.?clientConfig.?caBundle.hasValue() && !object.spec.conversion.?webhook.?clientConfig.?caBundle.hasValue() ||
          object.spec.?preserveUnknownFields.orValue(false) != oldObject.spec.?preserveUnknownFields.orValue(false)
      # A plan of davit's has the verdict already, and a dry run changes nothing.
      - name: not-planned-by-davit
        expression: >-
          !(request.dryRun && request.options.?fieldManager.orValue('') in ['davit', 'istio-operator'])
      - name: not-checked-by-davit
        expression: {{ json (printf "!(%s)" .Checked) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: crds.guard.davit.dev, annotations: {{ json .Annotations }}}
webhooks:
  - name: crds.guard.davit.dev
    failurePolicy: {{ if eq .Mode "warn" }}Ignore{{ else }}Fail{{ end }}
    {{- template "connection" . }}
    {{- template "harmful" . }}
      - name: no-consent
        expression: {{ json (printf "!(oldObject.metadata.?labels[?'%s'].hasValue() && %s)" .ConsentLabel .Consented) }}
  # A consent must work while the guard is down. While it is up, it checks the codes and the time.
  - name: consented.guard.davit.dev
    failurePolicy: Ignore
    objectSelector: {matchExpressions: [{key: {{ .ConsentLabel }}, operator: Exists}]}
    {{- template "connection" . }}
    {{- template "harmful" . }}
      - name: consent
        expression: {{ json .Consented }}
  # The guard only ever warns of this, but it must not pass in silence.
  - name: storage.guard.davit.dev
    failurePolicy: {{ if eq .Mode "warn" }}Ignore{{ else }}Fail{{ end }}
    {{- template "connection" . }}
    timeoutSeconds: 10
    rules: [{apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions/status], operations: [UPDATE]}]
    matchConditions:
      - name: guarded
        expression: {{ json .Guarded }}
      - name: trims-stored-versions
        expression: oldObject.status.storedVersions.exists(v, !(v in object.status.storedVersions))
      - name: not-migrated-by-davit
        expression: request.options.?fieldManager.orValue('') != 'davit-crd'
  # A dry run of creating the probe shows whether the API server can reach the guard.
  - name: probe.guard.davit.dev
    failurePolicy: Fail
    {{- template "connection" . }}
    timeoutSeconds: 5
    rules: [{apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [CREATE]}]
    objectSelector: {matchLabels: {guard.davit.dev/probe: "true"}}

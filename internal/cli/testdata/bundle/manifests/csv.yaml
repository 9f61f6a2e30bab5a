apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: {{.package}}.v{{.version}}
spec:
  displayName: Widgets
  version: {{.version}}
  {{- with .replaces}}
  replaces: {{$.package}}.v{{.}}
  {{- end}}
  {{- with .native}}
  nativeAPIs: [{group: {{.}}, version: v1, kind: Native}]
  {{- end}}
  installModes:
    {{- range split .modes ","}}
    - {type: {{.}}, supported: true}
    {{- end}}
  customresourcedefinitions:
    owned:
      - {name: widgets.{{.group}}, kind: Widget, version: v1}
  {{- if .webhook}}
  webhookdefinitions:
    - type: ValidatingAdmissionWebhook
      generateName: widgets.{{.group}}
      deploymentName: {{.package}}
      admissionReviewVersions: [v1]
      sideEffects: None
      failurePolicy: Ignore
      containerPort: 443
      rules:
        - {apiGroups: [{{.group}}], apiVersions: [v1], resources: [widgets], operations: [CREATE]}
  {{- end}}
  {{- if .conversion}}
  webhookdefinitions:
    - type: ConversionWebhook
      generateName: convert.{{.group}}
      deploymentName: {{.package}}
      admissionReviewVersions: [v1]
      sideEffects: None
      containerPort: 443
      conversionCRDs: [widgets.{{.group}}]
  {{- end}}
  install:
    strategy: deployment
    spec:
      permissions:
        - serviceAccountName: {{.package}}
          rules:
            - {apiGroups: [{{.group}}], resources: [widgets], verbs: [get, list, watch]}
      deployments:
        - name: {{.package}}
          spec:
            selector:
              matchLabels: {app: {{.package}}}
            template:
              metadata:
                labels: {app: {{.package}}}
              spec:
                serviceAccountName: {{.package}}
                containers:
                  - {name: operator, image: "{{.image}}:{{.tag}}"{{with .related}}, env: [{name: RELATED_IMAGE_OPERAND, value: "{{.}}"}]{{end}}}

dependencies:
{{- with .needs}}
  - type: olm.package
    value: {packageName: {{.}}, version: "{{$.range}}"}
{{- else with .needsAPI}}
  - type: olm.gvk
    value: {group: {{.}}, version: v1, kind: Widget}
{{- else}} []
{{- end}}

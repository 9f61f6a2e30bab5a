{{- $v := mergeOverwrite (deepCopy .Values._internal_defaults_do_not_set) .Values }}
{{- $v = mergeOverwrite $v ($v.cni | default dict) }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: istio-cni-node, namespace: {{ .Release.Namespace }} }
spec:
  selector: {matchLabels: {app: istio-cni-node}}
  template:
    metadata: {labels: {app: istio-cni-node}}
    spec: {containers: [{name: install-cni, image: "{{ $v.global.hub }}/{{ $v.image }}:{{ $v.tag | default $v.global.tag }}"}]}

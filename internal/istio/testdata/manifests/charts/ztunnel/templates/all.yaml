{{- $v := mergeOverwrite (deepCopy .Values._internal_defaults_do_not_set) .Values }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: ztunnel, namespace: {{ .Release.Namespace }} }
spec:
  selector: {matchLabels: {app: ztunnel}}
  template:
    metadata: {labels: {app: ztunnel}}
    spec: {containers: [{name: istio-proxy, image: "{{ $v.global.hub }}/{{ $v.image }}:{{ $v.tag | default $v.global.tag }}"}]}

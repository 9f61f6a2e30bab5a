{{- $v := mergeOverwrite (deepCopy .Values._internal_defaults_do_not_set) .Values }}
{{- $gateway := index $v.gateways "istio-egressgateway" }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $gateway.name }}, namespace: {{ .Release.Namespace }} }
spec:
  selector: {matchLabels: {app: {{ $gateway.name }} }}
  template:
    metadata: {labels: {app: {{ $gateway.name }}, istio.io/rev: {{ $v.revision | default "default" | quote }} }}
    spec: {containers: [{name: istio-proxy, image: "{{ $v.global.hub }}/proxyv2:{{ $v.global.tag }}"}]}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $gateway.name }}, namespace: {{ .Release.Namespace }} }
spec: {ports: {{ toJson $gateway.ports }}, selector: {app: {{ $gateway.name }} }}

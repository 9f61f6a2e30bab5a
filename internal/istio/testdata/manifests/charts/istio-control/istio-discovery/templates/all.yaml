{{- $v := mergeOverwrite (deepCopy .Values._internal_defaults_do_not_set) .Values }}
{{- $v = mergeOverwrite $v ($v.pilot | default dict) }}
{{- $rev := $v.revision | default "default" }}
{{- $suffix := empty $v.revision | ternary "" (printf "-%s" $v.revision) }}
{{- $place := eq .Release.Namespace "istio-system" | ternary "" (printf "-%s" .Release.Namespace) }}
{{- $meta := printf "namespace: %s, labels: {app: istiod, istio.io/rev: %q}" .Release.Namespace $rev }}
{{- $server := printf "name: istiod%s, namespace: %s" $suffix .Release.Namespace }}
{{- define "injection" }}
webhooks:
  - name: rev.namespace.sidecar-injector.istio.io
    clientConfig: {service: { {{ .server }}, path: /inject}}
    namespaceSelector: {matchLabels: {istio.io/rev: {{ quote .selects }} }}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
    sideEffects: None
    admissionReviewVersions: [v1]
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: istio{{ $suffix }}, {{ $meta }} }
data:
  mesh: {{ toJson $v.meshConfig | quote }}
  cni: "{{ $v.cni.enabled }}"
  platform: "{{ $v.global.platform }}"
  {{- range $name, $value := $v.env }}
  {{ $name }}: "{{ $value }}"
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: istiod{{ $suffix }}, {{ $meta }} }
spec:
  {{- if not $v.autoscaleEnabled }}
  replicas: {{ $v.replicaCount }}
  {{- end }}
  selector: {matchLabels: {app: istiod, istio.io/rev: {{ quote $rev }} }}
  template:
    metadata: {labels: {app: istiod, istio.io/rev: {{ quote $rev }} }}
    spec:
      containers:
        - name: discovery
          image: "{{ $v.hub | default $v.global.hub }}/pilot:{{ $v.tag | default $v.global.tag }}"
          env: [{name: REVISION, value: {{ quote $rev }} }]
{{- if $v.autoscaleEnabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: istiod{{ $suffix }}, {{ $meta }} }
spec:
  maxReplicas: 5
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: istiod{{ $suffix }} }
{{- end }}
{{- if $v.global.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: istiod{{ $suffix }}, {{ $meta }} }
spec: {podSelector: {matchLabels: {app: istiod}}}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: istiod{{ $suffix }}, {{ $meta }} }
spec: {minAvailable: 1, selector: {matchLabels: {app: istiod}}}
---
apiVersion: v1
kind: Service
metadata: {name: istiod{{ $suffix }}, {{ $meta }} }
spec: {ports: [{name: https-webhook, port: 443}], selector: {app: istiod}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: istio-sidecar-injector{{ $suffix }}{{ $place }}
  labels: {app: sidecar-injector, istio.io/rev: {{ quote $rev }} }
{{- template "injection" dict "server" $server "selects" $rev }}
{{- range $v.revisionTags }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: istio-revision-tag-{{ . }}{{ $place }}
  labels: {app: sidecar-injector, istio.io/rev: {{ quote $rev }}, istio.io/tag: {{ . }} }
{{- template "injection" dict "server" $server "selects" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: istiod-revision-tag-{{ . }}
  namespace: {{ $.Release.Namespace }}
  labels: {istio.io/rev: {{ quote $rev }}, istio.io/tag: {{ . }} }
spec: {ports: [{name: https-webhook, port: 443}], selector: {app: istiod, istio.io/rev: {{ quote $rev }} }}
{{- end }}

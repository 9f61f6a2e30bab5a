apiVersion: v1
kind: Namespace
metadata: {name: davit-guard}
---
# The guard fills it.
apiVersion: v1
kind: Secret
metadata: {name: davit-guard-cert, namespace: davit-guard}
type: Opaque
{{- if .Image }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: davit-guard, namespace: davit-guard}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: davit-guard}
rules:
  # RBAC has no way to name every custom resource and nothing else.
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}
  # It removes consents that have expired.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [patch]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [crds.guard.davit.dev], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: davit-guard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-guard}
subjects: [{kind: ServiceAccount, name: davit-guard, namespace: davit-guard}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: davit-guard, namespace: davit-guard}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [davit-guard-cert], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: davit-guard, namespace: davit-guard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: davit-guard}
subjects: [{kind: ServiceAccount, name: davit-guard, namespace: davit-guard}]
---
apiVersion: v1
kind: Service
metadata: {name: davit-guard, namespace: davit-guard, labels: {app.kubernetes.io/name: davit-guard}}
spec:
  selector: {app.kubernetes.io/name: davit-guard}
  ports:
    - {name: https, port: 443, protocol: TCP, targetPort: https}
    - {name: metrics, port: 8080, protocol: TCP, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: davit-guard, namespace: davit-guard}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/name: davit-guard}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: davit-guard, namespace: davit-guard, labels: {app.kubernetes.io/name: davit-guard}}
spec:
  replicas: 2
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector: {matchLabels: {app.kubernetes.io/name: davit-guard}}
  template:
    metadata: {labels: {app.kubernetes.io/name: davit-guard}}
    spec:
      serviceAccountName: davit-guard
      # The stop must outlast the pause below and the longest review.
      terminationGracePeriodSeconds: 40
      nodeSelector:
        kubernetes.io/os: linux
        {{- with .Architecture }}
        kubernetes.io/arch: {{ json . }}
        {{- end }}
      # The image has a user that is not root. Naming one here would clash with the one that OpenShift assigns.
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: davit-guard}}
      containers:
        - name: guard
          image: {{ json .Image }}
          # The control planes of private clusters can often reach only a node's ports 443 and 10250.
          args: [guard, serve, "--address=:10250", "--metrics-address=:8080"]
          ports:
            - {name: https, containerPort: 10250, protocol: TCP}
            - {name: metrics, containerPort: 8080, protocol: TCP}
          livenessProbe: {httpGet: {port: metrics, path: /healthz}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {port: metrics, path: /readyz}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 5}
          # It goes on answering until the Service has stopped sending it requests.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {requests: {cpu: 10m, memory: 128Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

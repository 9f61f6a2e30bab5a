# The controller grants operators whatever rights they ask for, so it must hold them all.
apiVersion: v1
kind: ServiceAccount
metadata: {name: davit-controller, namespace: olm}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: davit-controller}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
  - {nonResourceURLs: ["*"], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: davit-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-controller}
subjects: [{kind: ServiceAccount, name: davit-controller, namespace: olm}]
---
# Upstream OLM's policy denies all egress from this namespace, and stays after an adoption.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: davit-controller, namespace: olm}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: davit-controller}}
  policyTypes: [Ingress, Egress]
  egress: [{}]
  ingress: [{ports: [{port: metrics, protocol: TCP}, {port: probes, protocol: TCP}, {port: catalogs, protocol: TCP}]}]
---
# The package server reads catalogs and what they name, and writes only its own certificate.
apiVersion: v1
kind: ServiceAccount
metadata: {name: davit-package-server, namespace: olm}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: davit-package-server}
rules:
  - {apiGroups: [operators.coreos.com], resources: [catalogsources], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps, secrets, services], verbs: [get]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], resourceNames: [v1.packages.operators.coreos.com], verbs: [get, watch, patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: davit-package-server}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: davit-package-server}
subjects: [{kind: ServiceAccount, name: davit-package-server, namespace: olm}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: davit-package-server, namespace: olm}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [davit-package-server-cert], verbs: [watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: davit-package-server, namespace: olm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: davit-package-server}
subjects: [{kind: ServiceAccount, name: davit-package-server, namespace: olm}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: davit-package-server-auth-reader, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: davit-package-server, namespace: olm}]
---
apiVersion: v1
kind: Secret
metadata: {name: davit-package-server-cert, namespace: olm}
type: Opaque
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: davit-package-server, namespace: olm}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: davit-package-server}}
  policyTypes: [Ingress, Egress]
  egress: [{}]
  ingress: [{ports: [{port: https, protocol: TCP}]}]
---
# Neither of these lets a user approve a plan or write an OperatorGroup.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aggregate-olm-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [operators.coreos.com], resources: [subscriptions], verbs: [create, update, patch, delete]}
  - {apiGroups: [operators.coreos.com], resources: [clusterserviceversions, catalogsources, installplans], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aggregate-olm-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [operators.coreos.com]
    resources: [subscriptions, clusterserviceversions, catalogsources, installplans, operatorgroups]
    verbs: [get, list, watch]
  - {apiGroups: [packages.operators.coreos.com], resources: [packagemanifests, packagemanifests/icon], verbs: [get, list, watch]}

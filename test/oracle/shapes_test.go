package oracle_test

// shape is one object that a source can have.
type shape struct {
	kind string
	// name and body are templates. They see the settings, and also .install, .namespace, .sequence and .class.
	name, body string
	settings   []setting
	// weight is how often it is chosen, relative to the others.
	weight int
}

// setting is one way in which a shape varies. An empty choice leaves the field out.
type setting struct {
	name    string
	choices []string
	trait   trait
}

type trait int

const (
	plain trait = iota
	// rare settings mostly keep their first choice, because changing them is refused.
	rare
	// overwritten settings may have another value in an object that is adopted.
	overwritten
)

func one(name string, t trait, choices ...string) setting { return setting{name, choices, t} }

var (
	label       = one("label", overwritten, "", "red", "blue")
	replicas    = one("replicas", plain, "1", "2")
	image       = one("image", overwritten, "1", "2")
	size        = one("size", plain, "1Gi", "2Gi", "3Gi")
	role        = one("role", plain, "view", "edit")
	dataKeys    = []setting{label, one("value", overwritten, "b25l", "dHdv"), one("optional", plain, "", "eWVz"), one("placeholder", plain, "yes", "yes", "")}
	customSpecs = []setting{label, one("value", overwritten, "one", "two"), one("optional", plain, "", "set")}
)

const (
	dataBody = `
data:
  value: {{.value}}
  {{with .optional}}optional: {{.}}{{end}}
  {{if .placeholder}}token: ""{{end}}`

	customBody = `
apiVersion: shared.example.com/v1
spec:
  value: {{.value}}
  {{with .optional}}optional: {nested: {{.}} }{{end}}`

	bindingBody = `
apiVersion: rbac.authorization.k8s.io/v1
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{.role}} }
subjects: [{kind: ServiceAccount, name: {{.account}}, namespace: {{.namespace}} }]`

	// The label app ties a pod to its workload for the checks, whatever the selector is.
	workloadBody = `
apiVersion: apps/v1
spec:
  replicas: {{.replicas}}
  selector: {matchLabels: {app: {{.name}} {{with .selector}}, {{.}}: main{{end}} } }
  template:
    metadata: {labels: {app: {{.name}}, tier: main {{if eq .selector "track"}}, track: main{{end}} } }
    spec:
      terminationGracePeriodSeconds: 0
      automountServiceAccountToken: false
      containers:
        - name: main
          image: example.invalid/app:{{.image}}`
)

// anchor is in every source, so that each keeps something of the last.
var anchor = &shape{kind: configMap, name: "{{.install}}-anchor", body: "apiVersion: v1\ndata: {serial: '{{.serial}}'}"}

// gate is a stack's first component. All else waits until it has been written.
var gate = &shape{kind: configMap, name: "{{.install}}-gate", body: anchor.body}

// unrelated is all that the wrong source has.
var unrelated = &shape{kind: configMap, name: "{{.install}}-unrelated", body: anchor.body}

// shapes with no .install in their name are those that two installs can both want.
var shapes = []*shape{
	{kind: configMap, name: "{{.install}}-config", weight: 2, body: "apiVersion: v1" + dataBody, settings: dataKeys},
	{kind: configMap, name: "common", weight: 1, body: "apiVersion: v1" + dataBody, settings: dataKeys},
	{
		kind: secret, name: "{{.install}}-keys", weight: 3, body: "apiVersion: v1\n{{with .type}}type: {{.}}{{end}}" + dataBody,
		settings: append([]setting{one("type", rare, "", "example.com/keyring")}, dataKeys...),
	},
	{kind: widget, name: "{{.install}}-widget", weight: 2, body: customBody, settings: customSpecs},
	{kind: tenant, name: "{{.sequence}}", weight: 3, body: customBody, settings: customSpecs},
	{kind: roleBinding, name: "{{.install}}-rights", weight: 1, body: bindingBody, settings: []setting{label, role, one("account", plain, "app", "operator")}},
	{kind: clusterRoleBinding, name: "{{.sequence}}", weight: 2, body: bindingBody, settings: []setting{label, role, one("account", plain, "app", "operator")}},
	{kind: namespace, name: "{{.sequence}}-extra", weight: 1, body: "apiVersion: v1", settings: []setting{label}},
	{
		kind: claim, name: "{{.install}}-files", weight: 2, settings: []setting{label, size},
		body: `
apiVersion: v1
spec: {storageClassName: {{.class}}, accessModes: [ReadWriteOnce], resources: {requests: {storage: {{.size}} } } }`,
	},
	{
		kind: service, name: "{{.install}}-service", weight: 1,
		settings: []setting{label, one("port", plain, "80", "81"), one("clusterIP", rare, "", "None")},
		body: `
apiVersion: v1
spec:
  {{with .clusterIP}}clusterIP: {{.}}{{end}}
  ports: [{name: http, port: {{.port}} }]`,
	},
	{
		kind: deployment, name: "{{.install}}-web", weight: 3,
		settings: []setting{
			label, replicas, image,
			one("selector", rare, "", "tier", "track"),
			one("strategy", overwritten, "", "{type: Recreate}", "{type: RollingUpdate, rollingUpdate: {maxSurge: 2}}"),
			one("probe", overwritten, "", "{tcpSocket: {port: 81}}", "{exec: {command: [alive]}}"),
			one("env", overwritten, "", "value: plain", "valueFrom: {fieldRef: {fieldPath: metadata.name}}"),
		},
		body: workloadBody + `
          {{with .probe}}livenessProbe: {{.}}{{end}}
          {{with .env}}env: [{name: MODE, {{.}} }]{{end}}
  {{with .strategy}}strategy: {{.}}{{end}}`,
	},
	{
		kind: statefulSet, name: "{{.install}}-store", weight: 4,
		settings: []setting{
			label, replicas, replicas, image, size,
			one("selector", rare, "", "tier", "track"),
			one("serviceName", rare, "store", "peers"),
			one("claim", rare, "data", "files", ""),
			one("claimLabel", plain, "", "red", "blue"),
			one("whenScaled", plain, "", "Retain", "Delete"),
			one("whenDeleted", plain, "", "Retain", "Delete"),
			one("strategy", plain, "", "RollingUpdate", "OnDelete"),
			one("podManagement", plain, "", "Parallel"),
		},
		body: workloadBody + `
          {{with .claim}}volumeMounts: [{name: {{.}}, mountPath: /data}]{{end}}
  serviceName: {{.serviceName}}
  {{with .podManagement}}podManagementPolicy: {{.}}{{end}}
  {{with .strategy}}updateStrategy: {type: {{.}} }{{end}}
  {{if or .whenScaled .whenDeleted}}persistentVolumeClaimRetentionPolicy:{{end}}
    {{with .whenScaled}}whenScaled: {{.}}{{end}}
    {{with .whenDeleted}}whenDeleted: {{.}}{{end}}
  {{if .claim}}volumeClaimTemplates:
    - metadata: {name: {{.claim}} {{with .claimLabel}}, labels: {color: {{.}} }{{end}} }
      spec: {storageClassName: {{.class}}, accessModes: [ReadWriteOnce], resources: {requests: {storage: {{.size}} } } }
  {{end}}`,
	},
	{
		kind: crd, name: "notes.{{.sequence}}.example.com", weight: 2,
		// The field is listed three times so that it changes as often as a workload does.
		settings: []setting{label, noteBody, noteBody, noteBody},
		body: `
apiVersion: apiextensions.k8s.io/v1
spec:
  group: {{.sequence}}.example.com
  scope: Namespaced
  names: {plural: notes, kind: Note}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                title: {type: string}
                {{if .body}}body: {type: string}{{end}}`,
	},
}

var noteBody = one("body", plain, "yes", "yes", "")

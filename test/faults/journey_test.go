package faults_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// journey is the life of one operator behind one front end. In all its texts $NS stands
// for the case's namespace, from which its package and API group take their names too.
type journey struct {
	name string
	// controlled journeys need the controller, and a namespace made for them.
	controlled bool
	// alone journeys must see no other case in the cluster, and keep their records in their own namespace.
	alone  bool
	stages []stage
}

// stage is one thing that a user asks for.
type stage struct {
	name string
	// given is applied while all is calm.
	given []string
	// The user then applies objects, deletes one, or runs a command.
	apply   []string
	delete  string
	command string
	// gone is the error of a command that removes, when a stopped run has left it nothing to finish.
	gone string
	// saves is texts that the backup must then contain.
	saves []string
	// want is patterns that some line of the undisturbed snapshot must match; with a leading !, none.
	want []string
}

var journeys = []*journey{byCommand, byWebhook, byRules, byExtension, bySubscription, byIstio}

var byCommand = &journey{name: "command", stages: []stage{
	{name: "install", command: "install $NS --catalog $IMAGE --version 1.0.0", want: runs("1")},
	{name: "upgrade", given: widgets, command: "upgrade $NS --version 2.0.0", want: slices.Concat(runs("2"), kept("2"))},
	{name: "rollback", command: "rollback $NS", want: slices.Concat(runs("1"), kept("1"))},
	{name: "uninstall", command: "uninstall $NS", gone: "is not installed", want: slices.Concat(removed, kept("1"))},
}}

var byExtension = &journey{name: "extension", controlled: true, stages: []stage{
	{name: "install", apply: append(extension("1"), clusterCatalog), want: slices.Concat(runs("1"), extensionHas("1"))},
	{name: "upgrade", given: widgets, apply: extension("2"), want: slices.Concat(runs("2"), extensionHas("2"), kept("2"))},
	{name: "rollback", apply: extension("1"), want: slices.Concat(runs("1"), extensionHas("1"), kept("1"))},
	{name: "uninstall", delete: extension("1")[0], want: slices.Concat(removed, kept("1"), []string{`!^ClusterExtension/`})},
}}

var bySubscription = &journey{name: "subscription", controlled: true, stages: []stage{
	{name: "install", apply: append(subscription("1"), catalogSource, operatorGroup), want: slices.Concat(runs("1"), subscriptionHas("1"))},
	{name: "upgrade", given: widgets, apply: subscription("2"), want: slices.Concat(runs("2"), subscriptionHas("2"), kept("2"), []string{`!^ClusterServiceVersion/NS.v1`})},
	{name: "move to v1", command: "olm migrate $NS", want: slices.Concat(runs("2"), extensionHas("2"), kept("2"), []string{`!^(Subscription|ClusterServiceVersion|InstallPlan)/`})},
	{name: "move back", command: "olm migrate $NS --to v0", want: slices.Concat(runs("2"), subscriptionHas("2"), kept("2"), []string{`!^ClusterExtension/`})},
	{
		name: "uninstall", delete: "{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: $NS.v2.0.0, namespace: $NS}}",
		want: slices.Concat(removed, kept("2"), []string{`!^(ClusterServiceVersion|OperatorCondition)/`}),
	},
}}

func runs(major string) []string {
	return []string{
		`^Deployment/app .*image=app:` + major + `$`, `^Deployment/app spec.replicas=1$`, `^ConfigMap/settings-` + major, `!^ConfigMap/settings-[^` + major + `]`,
		`^Secret/.* record=deployed ` + major + `.0.0$`, `!^Lease/`,
	}
}

var removed = []string{`!^(Deployment|ConfigMap|Secret|Lease|Role|RoleBinding)/`}

// kept is the user's objects, whole and stored in one version.
func kept(major string) []string {
	want := []string{
		`^CustomResourceDefinition/.* status.storedVersions.0=v` + major, `!storedVersions.1`,
		`!^Widget/.*apiVersion=NS.test/v[^` + major + `]`, `!^Widget/.* since=[^1]`, `!^CustomResourceDefinition/.* since=[^0]`,
	}
	for _, name := range []string{"a", "b"} {
		want = append(want, `^Widget/`+name+` spec.size=large$`, `^Widget/`+name+` spec.parts.1=wheel$`, `^Widget/`+name+` metadata.managedFields.0.manager=user$`)
	}
	return want
}

func extensionHas(major string) []string {
	return []string{`^ClusterExtension/.* status.install.bundle.version=` + major, `^ClusterExtension/.* status.conditions.Progressing.reason=Succeeded`}
}

func subscriptionHas(major string) []string {
	return []string{
		`^ClusterServiceVersion/NS.v` + major + `.* status.phase=Succeeded`, `^Subscription/.* status.installedCSV=NS.v` + major,
		`^Subscription/.* status.state=AtLatestKnown`, `!^InstallPlan/.* status.phase=[^C]`,
	}
}

const (
	clusterCatalog = `{apiVersion: olm.operatorframework.io/v1, kind: ClusterCatalog, metadata: {name: $NS, labels: {case: $NS}},
  spec: {source: {type: Image, image: {ref: "$IMAGE"}}}}`
	catalogSource = `{apiVersion: operators.coreos.com/v1alpha1, kind: CatalogSource, metadata: {name: $NS, namespace: $NS}, spec: {sourceType: grpc, image: "$IMAGE"}}`
	operatorGroup = `{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: $NS, namespace: $NS}, spec: {targetNamespaces: [$NS]}}`
)

var widgets = []string{
	"{apiVersion: $NS.test/v1, kind: Widget, metadata: {name: a, namespace: $NS}, spec: {size: large, parts: [axle, wheel]}}",
	"{apiVersion: $NS.test/v1, kind: Widget, metadata: {name: b, namespace: $NS, labels: {team: b}}, spec: {size: large, parts: [seat, wheel]}}",
}

func extension(major string) []string {
	return []string{`{apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {name: $NS}, spec: {namespace: $NS, source: {sourceType: Catalog,
  catalog: {packageName: $NS, selector: {matchLabels: {case: $NS}}, upgradeConstraintPolicy: SelfCertified, version: ` + major + `.0.0}}}}`}
}

func subscription(major string) []string {
	return []string{`{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: $NS, namespace: $NS, annotations: {davit.dev/version: ` + major + `.0.0}},
  spec: {name: $NS, channel: stable, source: $NS, sourceNamespace: $NS}}`}
}

// bundle is the operator at one version. Each has only its own version of the API, so
// that going either way stops the operator and migrates its objects.
func bundle(major string) []string {
	text := `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.test},
  spec: {group: $NS.test, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v$MAJOR, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: string}, parts: {type: array, items: {type: string}}}}}}}}]}}

---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings-$MAJOR}, data: {mode: fast}}

---
{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: $NS.v$MAJOR.0.0},
  spec: {displayName: Widgets, version: $MAJOR.0.0, installModes: [{supported: true, type: OwnNamespace}],
    customresourcedefinitions: {owned: [{name: widgets.$NS.test, version: v$MAJOR, kind: Widget}]},
    install: {strategy: deployment, spec: {permissions: [{serviceAccountName: app, rules: [{apiGroups: [$NS.test], resources: [widgets], verbs: [get, update]}]}],
      deployments: [{name: app, spec: {replicas: 1, selector: {matchLabels: {app: app}}, template: {
        metadata: {labels: {app: app}}, spec: {serviceAccountName: app, containers: [{name: main, image: "app:$MAJOR"}]}}}}]}}}}`
	return strings.Split(strings.ReplaceAll(text, "$MAJOR", major), "\n\n")
}

// catalogOf is a file-based catalog with both versions of a case's operator.
func catalogOf(namespace string) []byte {
	text := `{"schema": "olm.package", "name": "$NS", "defaultChannel": "stable"}
{"schema": "olm.channel", "package": "$NS", "name": "stable", "entries": [{"name": "$NS.v1.0.0"}, {"name": "$NS.v2.0.0", "replaces": "$NS.v1.0.0"}]}
`
	for _, major := range []string{"1", "2"} {
		text += fmt.Sprintf(`{"schema": "olm.bundle", "package": "$NS", "name": "$NS.v%s.0.0", "properties": [{"type": "olm.package", "value": {"packageName": "$NS", "version": "%[1]s.0.0"}}`, major)
		for _, object := range bundle(major) {
			// Bytes always encode.
			data, _ := json.Marshal([]byte(strings.ReplaceAll(object, "$NS", namespace)))
			text += fmt.Sprintf(`, {"type": "olm.bundle.object", "value": {"data": %s}}`, data)
		}
		text += "]}\n"
	}
	return []byte(strings.ReplaceAll(text, "$NS", namespace))
}

package olmv0

import (
	"cmp"
	"fmt"
	"strings"
	"testing/fstest"

	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// operator describes a bundle. It owns one CRD, whose kind is its package's name, capitalised.
type operator struct {
	pkg, version string
	// replaces is a version.
	replaces string
	// image is the pods' image, and bundleImage where the bundle is, if not in the catalog.
	image, bundleImage string
	// fields is the string fields of the CRD's spec. The default is size.
	fields []string
	// rules and clusterRules are those of its account. The default is to read ConfigMaps.
	rules, clusterRules string
	// modes is those that it supports. The default is all.
	modes []string
	// spec is more fields of the CSV's spec, and needs a package.
	spec, needs string
	// owns is the package after which its CRD is named, if not its own.
	owns string
	// exactly is another package's PACKAGE@VERSION, which it needs.
	exactly string
	shipped []string
	// definition is its CRD, if not the usual one.
	definition string
}

func (o operator) name() string { return o.pkg + ".v" + o.version }

func (o operator) api() string { return cmp.Or(o.owns, o.pkg) }

func (o operator) kind() string { return strings.ToUpper(o.api()[:1]) + o.api()[1:] }

func (o operator) crd() string {
	fields := o.fields
	if fields == nil {
		fields = []string{"size"}
	}
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.$ID.test},
  spec: {group: $ID.test, scope: Namespaced, names: {kind: %[2]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%[3]s: {type: string}}}}}}}]}}`,
		o.api(), o.kind(), strings.Join(fields, ": {type: string}, "))
}

func (o operator) csv() string {
	modes := o.modes
	if modes == nil {
		modes = []string{"OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"}
	}
	spec, required, cluster := o.spec, "", ""
	if o.replaces != "" {
		spec += fmt.Sprintf(" replaces: %s.v%s,", o.pkg, o.replaces)
	}
	if o.needs != "" {
		required = fmt.Sprintf("{name: %ss.$ID.test, version: v1, kind: %s}", o.needs, operator{pkg: o.needs}.kind())
	}
	if o.clusterRules != "" {
		cluster = fmt.Sprintf("{serviceAccountName: %s, rules: [%s]}", o.pkg, o.clusterRules)
	}
	return fmt.Sprintf(`{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: %[1]s, annotations: {team: blue}},
  spec: {%[2]s displayName: Test, version: %[3]s, installModes: [{supported: true, type: %[4]s}],
    customresourcedefinitions: {owned: [{name: %[11]ss.$ID.test, version: v1, kind: %[6]s}], required: [%[7]s]},
    install: {strategy: deployment, spec: {permissions: [{serviceAccountName: %[5]s, rules: [%[8]s]}], clusterPermissions: [%[9]s],
      deployments: [{name: %[5]s, label: {tier: control}, spec: {selector: {matchLabels: {app: %[5]s}}, template: {
        metadata: {labels: {app: %[5]s}, annotations: {team: red}}, spec: {serviceAccountName: %[5]s, containers: [{name: main, image: %[10]q}]}}}}]}}}}`,
		o.name(), spec, o.version, strings.Join(modes, "}, {supported: true, type: "), o.pkg, o.kind(), required,
		cmp.Or(o.rules, readConfigMaps), cluster, cmp.Or(o.image, o.pkg+":"+o.version), o.api())
}

const readConfigMaps = "{apiGroups: [''], resources: [configmaps], verbs: [get]}"

func grant(name, account, rules string) []string {
	return []string{
		fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s}, rules: [%s]}", name, rules),
		fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %s},
  roleRef: {kind: Role, name: %[1]s}, subjects: [{kind: ServiceAccount, name: %s, namespace: $NS}]}`, name, account),
	}
}

func serviceAccount(name string) string {
	return "{apiVersion: v1, kind: ServiceAccount, metadata: {name: " + name + "}}"
}

// prepare makes what a CSV that is applied by hand waits for.
func (n *tenant) prepare(o operator) {
	n.t.Helper()
	n.apply(append(grant(o.pkg, o.pkg, readConfigMaps), o.crd(), serviceAccount(o.pkg))...)
}

// publish makes the namespace's catalog "main" contain these bundles, each package's in one channel.
func (n *tenant) publish(operators ...operator) {
	n.t.Helper()
	n.publishAs("main", "", operators...)
}

func (n *tenant) publishAs(name, moreBlobs string, operators ...operator) {
	n.t.Helper()
	content := n.blobs(operators...) + moreBlobs
	n.catalog(name, catalogs.Source{Files: fstest.MapFS{"catalog.json": {Data: []byte(content)}}, Revision: bundle.Hash(content)})
}

// blobs is a file-based catalog of some bundles.
func (n *tenant) blobs(operators ...operator) string {
	n.t.Helper()
	type object = map[string]any
	var blobs []string
	entries := map[string][]object{}
	for _, o := range operators {
		entry := object{"name": o.name()}
		if o.replaces != "" {
			entry["replaces"] = o.pkg + ".v" + o.replaces
		}
		entries[o.pkg] = append(entries[o.pkg], entry)
		api := func(pkg string) object {
			return object{"group": n.id + ".test", "version": "v1", "kind": operator{pkg: pkg}.kind()}
		}
		properties := []object{{"type": "olm.package", "value": object{"packageName": o.pkg, "version": o.version}}, {"type": "olm.gvk", "value": api(o.api())}}
		if o.needs != "" {
			properties = append(properties, object{"type": "olm.gvk.required", "value": api(o.needs)})
		}
		if pkg, version, needed := strings.Cut(o.exactly, "@"); needed {
			properties = append(properties, object{"type": "olm.package.required", "value": object{"packageName": pkg, "versionRange": version}})
		}
		for _, document := range append([]string{o.csv(), cmp.Or(o.definition, o.crd())}, o.shipped...) {
			if o.bundleImage == "" {
				properties = append(properties, object{"type": "olm.bundle.object", "value": object{"data": []byte(model.JSON(n.parse(document)))}})
			}
		}
		blobs = append(blobs, model.JSON(object{"schema": "olm.bundle", "package": o.pkg, "name": o.name(), "image": o.bundleImage, "properties": properties}))
	}
	for pkg, listed := range entries {
		blobs = append(blobs, model.JSON(object{"schema": "olm.package", "name": pkg, "defaultChannel": "stable"}),
			model.JSON(object{"schema": "olm.channel", "package": pkg, "name": "stable", "entries": listed}))
	}
	return strings.Join(blobs, "\n")
}

// catalog stands in for the CatalogSource reconciler, which has tests of its own.
func (n *tenant) catalog(name string, from catalogs.Source) {
	n.t.Helper()
	n.apply("{apiVersion: operators.coreos.com/v1alpha1, kind: CatalogSource, metadata: {name: " + name + "}, spec: {sourceType: configmap}}")
	rig.store.Set(catalogs.Key{Namespace: n.ns, Name: name}, catalogs.Spec{Source: from})
}

var (
	app1 = operator{pkg: "app", version: "1.0.0"}
	app2 = operator{pkg: "app", version: "2.0.0", replaces: "1.0.0"}
	app3 = operator{pkg: "app", version: "3.0.0", replaces: "2.0.0"}
	db1  = operator{pkg: "db", version: "1.0.0"}
)

func (o operator) with(edit func(*operator)) operator {
	edit(&o)
	return o
}

func hooked(o operator) operator {
	o.spec = admissionWebhook(o.pkg)
	return o
}

// install subscribes to an operator in its own namespace, and waits for it.
func (n *tenant) install(o operator, fields ...string) {
	n.t.Helper()
	n.group(ownNamespace)
	n.publish(o)
	n.subscribe(o.pkg, fields...)
	n.phase(o.name(), "Succeeded")
}

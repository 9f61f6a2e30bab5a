package olmv1_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
)

// operator describes a bundle of the package $NS-NAME, which owns one CRD whose kind is NAME, capitalised.
type operator struct {
	name, version string
	// replaces is a version, and channel is stable by default.
	replaces, channel string
	image             string
	// schema is the properties of the CRD's spec.
	schema string
	// converter, if set, is the clientConfig of a conversion webhook, and the CRD then stores a second version.
	converter string
	// modes is those that it supports. The default is all.
	modes []string
	// spec is more fields of the CSV's spec.
	spec string
	// needs is NAME RANGE, and needsKind a kind of this test's API group.
	needs, needsKind string
	// pulled, if set, is the bundle's image, and the catalog then lacks its objects.
	pulled string
}

const webhook = `webhookdefinitions: [{type: ValidatingAdmissionWebhook, generateName: check.$NS.test, deploymentName: app, containerPort: 443,
  admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore,
  rules: [{apiGroups: [$NS.test], apiVersions: [v1], resources: [apps], operations: [DELETE]}]}],`

func (o operator) pkg() string { return "$NS-" + o.name }

func (o operator) bundle() string { return o.pkg() + ".v" + o.version }

func (o operator) manifests() []string {
	kind, modes := strings.ToUpper(o.name[:1])+o.name[1:], o.modes
	if modes == nil {
		modes = []string{"OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"}
	}
	if o.replaces != "" {
		o.spec += " replaces: " + o.pkg() + ".v" + o.replaces + ","
	}
	version := "served: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {" + cmp.Or(o.schema, "size: {type: string}") + "}}}}}"
	versions := "versions: [{name: v1, storage: true, " + version + "}]"
	if o.converter != "" {
		versions = fmt.Sprintf(`versions: [{name: v1, storage: false, %s}, {name: v2, storage: true, %[1]s}],
    conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: %s}}`, version, o.converter)
	}
	return []string{
		fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.$NS.test},
  spec: {group: $NS.test, scope: Namespaced, names: {kind: %[2]s, plural: %[1]ss}, %[3]s}}`, o.name, kind, versions),
		fmt.Sprintf(`---
{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: %[1]s},
  spec: {%[2]s displayName: Test, version: %[3]s, installModes: [{supported: true, type: %[4]s}],
    customresourcedefinitions: {owned: [{name: %[5]ss.$NS.test, version: v1, kind: %[6]s}]},
    install: {strategy: deployment, spec: {permissions: [{serviceAccountName: %[5]s, rules: [{apiGroups: [''], resources: [configmaps], verbs: [get]}]}],
      deployments: [{name: %[5]s, spec: {selector: {matchLabels: {app: %[5]s}}, template: {
        metadata: {labels: {app: %[5]s}}, spec: {serviceAccountName: %[5]s, containers: [{name: main, image: %[7]q}]}}}}]}}}}`,
			o.bundle(), o.spec, o.version, strings.Join(modes, "}, {supported: true, type: "), o.name, kind, cmp.Or(o.image, o.name+":"+o.version)),
	}
}

// push publishes the image $REGISTRY/NAME:latest, of some bundles and any further blobs.
func (u *user) push(name string, operators []operator, blobs ...string) {
	u.t.Helper()
	type object = map[string]any
	add := func(blob object) { blobs = append(blobs, string(must(json.Marshal(blob))(u.t))) }
	channels, seen := map[[2]string][]object{}, map[string]bool{}
	for _, o := range operators {
		entry, channel := object{"name": o.bundle()}, [2]string{o.pkg(), cmp.Or(o.channel, "stable")}
		if o.replaces != "" {
			entry["replaces"] = o.pkg() + ".v" + o.replaces
		}
		if channels[channel] = append(channels[channel], entry); !seen[o.name] {
			seen[o.name] = true
			add(object{"schema": "olm.package", "name": o.pkg(), "defaultChannel": channel[1]})
		}
		properties := []object{{"type": "olm.package", "value": object{"packageName": o.pkg(), "version": o.version}}}
		for _, text := range o.manifests() {
			properties = append(properties, object{"type": "olm.bundle.object", "value": object{"data": []byte(u.expand(text))}})
		}
		if name, versions, needs := strings.Cut(o.needs, " "); needs {
			properties = append(properties, object{"type": "olm.package.required", "value": object{"packageName": "$NS-" + name, "versionRange": versions}})
		}
		if o.needsKind != "" {
			properties = append(properties, object{"type": "olm.gvk.required", "value": object{"group": "$NS.test", "version": "v1", "kind": o.needsKind}})
		}
		blob := object{"schema": "olm.bundle", "package": o.pkg(), "name": o.bundle(), "properties": properties}
		if o.pulled != "" {
			blob["image"], blob["properties"] = o.pulled, properties[:1]
		}
		add(blob)
	}
	for channel, entries := range channels {
		add(object{"schema": "olm.channel", "package": channel[0], "name": channel[1], "entries": entries})
	}
	u.davit(0, fmt.Sprintf("catalog build %s --out %s --push $REGISTRY/%s:latest", u.file(blobs...), filepath.Join(u.t.TempDir(), "out"), name))
}

// catalog is the ClusterCatalog $NS-NAME, with any further fields of the spec.
func catalog(name, spec string) string {
	return fmt.Sprintf(`{apiVersion: olm.operatorframework.io/v1, kind: ClusterCatalog, metadata: {name: $NS-%s, labels: {test: $NS}},
  spec: {source: {type: Image, image: {ref: "$REGISTRY/%[1]s:latest"}}, %[2]s}}`, name, spec)
}

func (u *user) publish(operators ...operator) {
	u.t.Helper()
	u.push("main", operators)
	u.apply(catalog("main", ""))
}

// extension is for the package of its name, from this test's catalogs, with further fields of source.catalog and of the spec.
func extension(name, filter, spec string) string {
	return fmt.Sprintf(`{apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {name: $NS-%s},
  spec: {namespace: $NS, source: {sourceType: Catalog, catalog: {packageName: $NS-%[1]s, selector: {matchLabels: {test: $NS}}, %[2]s}}, %[3]s}}`, name, filter, spec)
}

// The objects of the package that most tests install.
const (
	app           = "$NS-app"
	appExtension  = "ClusterExtension/$NS-app"
	appDeployment = "Deployment/app"
	appResource   = "{apiVersion: $NS.test/v1, kind: App, metadata: {name: one}, spec: {size: large}}"
	installer     = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: installer}}"
	image         = "{.spec.template.spec.containers[0].image}"
)

// line is some versions of that package, each of which replaces the one before.
func line(versions ...string) []operator {
	operators := make([]operator, len(versions))
	for i, version := range versions {
		if operators[i] = (operator{name: "app", version: version}); i > 0 {
			operators[i].replaces = versions[i-1]
		}
	}
	return operators
}

package faults_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// byRules renames a field and computes another, in a way that would show if an object were converted twice.
var byRules = &journey{name: "rules", stages: []stage{
	{name: "install", command: "install $FILES/1 --name $NS", want: []string{`^Deployment/app .*image=app:1$`, `^Secret/.* record=deployed`, `!^Lease/`}},
	{
		name: "upgrade", command: "install $FILES/3 --name $NS --rules $FILES/rules.yaml --backup $FILES/" + backupFile,
		given: widgets, saves: []string{`"size":"large"`, `"axle"`, `"seat"`},
		want: []string{
			`^Deployment/app .*image=app:3$`, `^Secret/.* record=deployed`, `!^Lease/`, `storedVersions.0=v3`, `!storedVersions.1`, `!davit is converting`,
			`^Widget/a spec.girth=large$`, `^Widget/b spec.girth=large$`, `^Widget/a spec.parts.1=old-wheel$`, `!spec.size`, `!davit-convert`,
		},
	},
	{
		name: "crd migrate", command: "crd migrate widgets.$NS.test --rules $FILES/rules.yaml --allow VersionInUse --allow FieldNotCarried --backup $FILES/again.jsonl",
		want: []string{`storedVersions.0=v2`, `!storedVersions.1`, `!^Lease/`, `!davit is converting`, `^Widget/a spec.width=large$`, `^Widget/b spec.parts.0=older-old-seat$`, `!spec.girth`},
	},
}}

// writeRules adds a third release to a case's files, and the rules that lead to it and on to its other version.
func writeRules(t *testing.T, folder, namespace string) {
	const release = `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.test},
  spec: {group: $NS.test, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [
    {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object,
      properties: {width: {type: string}, parts: {type: array, items: {type: string}}}}}}}},
    {name: v3, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object,
      properties: {girth: {type: string}, parts: {type: array, items: {type: string}}}}}}}}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {selector: {matchLabels: {app: app}},
  template: {metadata: {labels: {app: app}}, spec: {containers: [{name: main, image: "app:3"}]}}}}
`
	const rules = `---
{apiVersion: davit.dev/v1alpha1, kind: Conversion, spec: {kinds: [
  {group: $NS.test, kind: Widget, from: [v1], to: v3, rules: [{move: .spec.size, to: .spec.girth}, {set: ".spec.parts[*]", expression: "'old-' + self"}]},
  {group: $NS.test, kind: Widget, from: [v3], to: v2, rules: [{move: .spec.girth, to: .spec.width}, {set: ".spec.parts[*]", expression: "'older-' + self"}]}]}}
`
	must(0, os.Mkdir(filepath.Join(folder, "3"), 0o700))(t)
	for name, text := range map[string]string{"3/app.yaml": release, "rules.yaml": rules} {
		must(0, os.WriteFile(filepath.Join(folder, name), []byte(strings.ReplaceAll(text, "$NS", namespace)), 0o600))(t)
	}
}

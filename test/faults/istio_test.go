package faults_test

import (
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// byIstio has each Istio command that writes. The tag "default" starts as part
// of one revision, comes back as part of another, and ends as an install of its own.
var byIstio = &journey{name: "istio", alone: true, stages: []stage{
	{name: "install", command: "istio install -d $FILES/istio/1", want: slices.Concat(meshRuns("1"), tagIsAt("default"))},
	{name: "upgrade", given: widgets, command: "istio upgrade -d $FILES/istio/2", want: slices.Concat(meshRuns("2"), tagIsAt("default"), kept("2"))},
	{name: "rollback", command: "rollback istio", want: slices.Concat(meshRuns("1"), tagIsAt("default"), kept("1"))},
	{
		name: "tag remove", command: "istio tag remove default", gone: "there is no tag default",
		want: slices.Concat(meshRuns("1"), kept("1"), []string{`!^MutatingWebhookConfiguration/tag-`}),
	},
	{
		name: "second revision", command: "istio install -d $FILES/istio/1 -r canary",
		want: slices.Concat(meshRuns("1"), tagIsAt("canary"), kept("1"), []string{`^Deployment/istiod-canary `}),
	},
	{name: "tag set", command: "istio tag set default -d $FILES/istio/1 -r default --overwrite", want: slices.Concat(meshRuns("1"), tagIsAt("default"), kept("1"))},
	{
		name: "uninstall", command: "istio uninstall -r canary", gone: "is not installed",
		want: slices.Concat(meshRuns("1"), tagIsAt("default"), kept("1"), []string{`!^\S*canary`}),
	},
	{
		name: "purge", command: "istio uninstall --purge --backup $FILES/" + backupFile, saves: []string{`"axle"`, `"seat"`, `"CustomResourceDefinition"`},
		want: slices.Concat(removed, []string{`!^(MutatingWebhookConfiguration|CustomResourceDefinition|Widget)/`}),
	},
}}

func meshRuns(major string) []string {
	return []string{
		`^Deployment/istiod-default .*image=app:` + major + `$`, `^Deployment/istiod-default spec.replicas=1$`,
		`^MutatingWebhookConfiguration/injector-default-NS .*never-match$`, `^Secret/.* record=deployed 1.3` + major + `.0$`, `!^Lease/`,
	}
}

func tagIsAt(revision string) []string {
	return []string{`^MutatingWebhookConfiguration/tag-default-NS .*service.name=istiod-` + revision + `$`, `!^MutatingWebhookConfiguration/tag-.*never-match$`}
}

// istiodTemplate has webhooks with no rules, which the API server never calls.
const istiodTemplate = `{{- $rev := .Values.revision | default "default" }}
{{- define "webhooks" }}
webhooks:
  - name: sidecar-injector.istio.io
    clientConfig: {service: {name: istiod-{{ .rev }}, namespace: $NS}}
    namespaceSelector: {matchLabels: {istio.io/rev: {{ .selects }} }}
    sideEffects: None
    admissionReviewVersions: [v1]
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: istiod-{{ $rev }}, namespace: $NS, labels: {case: $NS}}
spec:
  replicas: 1
  selector: {matchLabels: {app: istiod, istio.io/rev: {{ $rev }} }}
  template:
    metadata: {labels: {app: istiod, istio.io/rev: {{ $rev }} }}
    spec: {containers: [{name: main, image: "app:$MAJOR"}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: injector-{{ $rev }}-$NS, labels: {case: $NS, istio.io/rev: {{ $rev }} }}
{{- template "webhooks" dict "rev" $rev "selects" $rev }}
{{- range .Values.revisionTags }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: tag-{{ . }}-$NS, labels: {case: $NS, istio.io/rev: {{ $rev }}, istio.io/tag: {{ . }} }}
{{- template "webhooks" dict "rev" $rev "selects" . }}
{{- end }}
`

// writeIstio adds two releases of Istio to a case's files, in istio/1 and istio/2. They have the
// bundle's CRD, and lack the default validator, of which a cluster can have only one.
func writeIstio(t *testing.T, c *trial) {
	for _, major := range []string{"1", "2"} {
		texts := map[string]string{
			"profiles/default.yaml": "apiVersion: install.istio.io/v1alpha1\nkind: IstioOperator\n" +
				"spec: {hub: registry.example.com, tag: stable, components: {base: {enabled: true}, pilot: {enabled: true}}}",
		}
		for chart, template := range map[string]string{
			"base":                          strings.Replace(bundle(major)[0], "metadata: {", "metadata: {labels: {case: $NS}, ", 1),
			"istio-control/istio-discovery": istiodTemplate,
			"default":                       "", "gateways/istio-ingress": "", "gateways/istio-egress": "", "istio-cni": "", "ztunnel": "",
		} {
			texts["charts/"+chart+"/Chart.yaml"] = fmt.Sprintf("apiVersion: v2\nname: %s\nversion: 1.3$MAJOR.0", path.Base(chart))
			texts["charts/"+chart+"/values.yaml"] = "_internal_defaults_do_not_set: {}"
			texts["charts/"+chart+"/templates/all.yaml"] = template
		}
		files := fstest.MapFS{}
		for name, text := range texts {
			files[name] = &fstest.MapFile{Data: []byte(c.expand(strings.ReplaceAll(text, "$MAJOR", major)))}
		}
		must(0, os.CopyFS(filepath.Join(c.files, "istio", major), files))(t)
	}
}

// narrow hides other cases from a list. The Istio commands survey the whole cluster, and a purge would take them all.
func narrow(r *http.Request, namespace string) {
	query := r.URL.Query()
	if selector := query.Get("labelSelector"); strings.Contains(selector, "istio.io/") || path.Base(r.URL.Path) == "mutatingwebhookconfigurations" {
		query.Set("labelSelector", strings.TrimPrefix(selector+",case="+namespace, ","))
		r.URL.RawQuery = query.Encode()
	}
}

// backupFile is where, among a case's files, a stage saves what it deletes.
const backupFile = "backup.jsonl"

// checkBackup looks for what a stage must have saved.
func (c *trial) checkBackup(s stage) error {
	for _, text := range s.saves {
		data, err := os.ReadFile(filepath.Join(c.files, backupFile))
		if err != nil {
			return err
		}
		if !strings.Contains(string(data), text) {
			return fmt.Errorf("the backup lacks %s", text)
		}
	}
	return nil
}

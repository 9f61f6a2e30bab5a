package corpus_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/crd/worktree"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

const strimziRules = "../../examples/conversions/strimzi.yaml"

func strimziBundle(t *testing.T, version string) string {
	return testkit.Data(t, "community-operators", "operators", "strimzi-kafka-operator", version)
}

func crdsOfBundle(t *testing.T, dir string) []*versions.CRD { return crdsIn(t, dir, "manifests") }

func crdsIn(t *testing.T, dir, folder string) (crds []*versions.CRD) {
	documents, err := manifest.ReadDir(os.DirFS(dir), folder, manifest.Lenient)
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range documents {
		if object, err := d.Object(); err == nil && release.RefOf(object).IsCRD() {
			if crd, err := versions.FromUnstructured(object); err == nil {
				crds = append(crds, crd)
			}
		}
	}
	return crds
}

// valuesOf returns a text's documents without the values that Strimzi's serializer leaves out, which are its defaults.
func valuesOf(t *testing.T, text []byte) (values []any) {
	documents, err := manifest.Parse("", text, manifest.Strict)
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range documents {
		for text, unsaid := range map[string]any{
			".spec.storage.deleteClaim": false, ".spec.storage.volumes[*].deleteClaim": false, ".spec.authorization.acls[*].resource.patternType": "literal",
		} {
			path, _ := rules.ParsePath(text)
			for _, match := range path.Matches(d.Value) {
				if value, _ := match.In(d.Value); value == unsaid {
					parent, _ := match[:len(match)-1].In(d.Value)
					delete(parent.(map[string]any), match[len(match)-1].(string))
				}
			}
		}
		values = append(values, d.Value)
	}
	return values
}

func TestTheExampleRulesAgreeWithStrimzisConverter(t *testing.T) {
	// Strimzi's converter writes a ConfigMap of its own for this one, and a rule changes only its object.
	const differs = "bridge-metrics"
	set, err := ops.ReadRules(strimziRules)
	if err != nil {
		t.Fatal(err)
	}
	cases, _ := filepath.Glob(filepath.Join(testkit.Data(t, "strimzi-conversion"), "*.yaml"))
	if len(cases) != 64 {
		t.Fatalf("%d cases", len(cases))
	}
	for _, version := range []string{"0.51.0", "1.0.0"} {
		converter := convert.New(crdsOfBundle(t, strimziBundle(t, version)), set, "")
		for _, file := range cases {
			name := strings.TrimSuffix(filepath.Base(file), ".yaml")
			input, _ := os.ReadFile(file)
			want, notConverted := os.ReadFile(strings.TrimSuffix(file, ".yaml") + ".out")
			result, err := converter.Convert(t.Context(), convert.File{Name: name, Text: string(input)})
			got := []byte(convert.Patched(string(input), result.Hunks))
			switch refuses := notConverted != nil || name == differs; {
			case err != nil || refuses != (result.Findings.Err() != nil) || !refuses && len(result.Findings) > 0:
				t.Errorf("%s by %s: %v, %v", name, version, err, result.Findings)
			case !refuses && !reflect.DeepEqual(valuesOf(t, got), valuesOf(t, want)):
				t.Errorf("%s by %s gives\n%s\nwant\n%s", name, version, got, bytes.TrimSpace(want))
			}
		}
	}
}

// The objects are the inputs of Strimzi's own test cases, each under the name of its case.
func TestStrimziUpgradesToV1InOneCommand(t *testing.T) {
	t.Setenv("DAVIT_CACHE_DIR", t.TempDir())
	c := newCluster(t)
	u := &upgrade{t: t, cluster: c, user: c.NewAdmin(t), client: c.client, namespace: c.Namespace(t)}
	davit := func(status int, args ...string) string {
		var output bytes.Buffer
		args = append(args, "-n", u.namespace, "-y", "--no-wait", "--kubeconfig", u.user.Kubeconfig)
		if got := cli.Run(t.Context(), args, cli.Streams{In: &bytes.Buffer{}, Out: &output, Err: &output}); got != status {
			t.Fatalf("%v: exit status %d\n%s", args, got, &output)
		}
		return output.String()
	}
	const name = "strimzi-kafka-operator"
	davit(0, "install", name, "--catalog", testkit.Data(t, "community-operators", "operators"), "--version", "0.51.0")
	// The other tests share the cluster.
	defer c.deleteCRDs(t)
	defer davit(0, "uninstall", name)
	cases, crds := []string{"kafka-all-out", "connect-v1beta2", "mm2-many-mirrors", "user-v1alpha1", "nodepool-v1beta2", "connector-v1beta2", "topic-v1beta1"}, u.crds()
	stored := make([]*unstructured.Unstructured, len(cases))
	first := func(file string) *unstructured.Unstructured {
		text, _ := os.ReadFile(testkit.Data(t, "strimzi-conversion", file))
		return &unstructured.Unstructured{Object: valuesOf(t, text)[0].(map[string]any)}
	}
	var creating sync.WaitGroup
	for i, name := range cases {
		object := first(name + ".yaml")
		creating.Go(func() {
			var err error
			if stored[i], err = u.create(t.Context(), crdOf(object, crds), object.GroupVersionKind().Version, object); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
	if creating.Wait(); t.Failed() {
		return
	}
	if refusal := davit(3, "upgrade", name, "--version", "1.0.0"); !strings.Contains(refusal, `{move: ".spec.authorization.acls[*].operation", to: ".spec.authorization.acls[*].operations[0]"}`) {
		t.Errorf("the refusal drafts no rule:\n%s", refusal)
	}
	// The published 1.0.0 replaces no earlier version.
	t.Log(davit(0, "upgrade", name, "--version", "1.0.0", "--allow", "UpgradeEdgeMissing", "--rules", strimziRules, "--backup", filepath.Join(t.TempDir(), "saved.jsonl")))
	crds = u.crds()
	for i, name := range cases {
		got, err := u.objects(crdOf(stored[i], crds), "v1").Get(t.Context(), stored[i].GetName(), metav1.GetOptions{})
		if want := first(name + ".out"); err != nil || got.GetUID() != stored[i].GetUID() || !reflect.DeepEqual(got.Object["spec"], want.Object["spec"]) {
			t.Errorf("%s: %v\ngot  %v\nwant %v", name, err, got, want)
		}
	}
}

// An interim CRD that the server refuses would stop an upgrade, and one that prunes would lose values.
func TestTheInterimCRDOfEachHazardIsValidAndKeepsBothForms(t *testing.T) {
	table, err := os.ReadFile(testkit.Data(t, "crd-hazards.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	pairs := map[[3]string]bool{}
	for i, line := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		if os.Getenv("DAVIT_TEST_ALL") != "" || i%40 == 0 || strings.HasPrefix(line, "victoriametrics-operator\t0.23.3\t") {
			pairs[[3]string(strings.Split(line, "\t"))] = true
		}
	}
	isValid := func(crd *versions.CRD) error {
		var internal apiextensions.CustomResourceDefinition
		crd = crd.DeepCopy()
		crd.Spec.Conversion, crd.Status = nil, apiextensionsv1.CustomResourceDefinitionStatus{}
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
		err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(crd, &internal, nil)
		return cmp.Or[error](err, validation.ValidateCustomResourceDefinition(t.Context(), &internal).ToAggregate())
	}
	for pair := range pairs {
		dir := func(version string) string {
			return testkit.Data(t, "community-operators", "operators", pair[0], version)
		}
		older := crdsOfBundle(t, dir(pair[1]))
		for _, next := range crdsOfBundle(t, dir(pair[2])) {
			at := slices.IndexFunc(older, func(crd *versions.CRD) bool { return crd.Name == next.Name })
			if at < 0 || !check.NeedsScan(older[at], next) || older[at].Spec.Scope != next.Spec.Scope {
				continue
			}
			live, to := older[at], versions.Storage(next)
			set, _ := rules.Parse("", fmt.Appendf(nil, "{apiVersion: %s, kind: %s, spec: {kinds: [{group: %s, kind: %s, from: [%s], to: %s, rules: [{drop: .spec}, {drop: .status}]}]}}",
				rules.APIVersion, rules.Kind, live.Spec.Group, live.Spec.Names.Kind, versions.Storage(live), to))
			conversion, err := convert.ForStored(set, live, next)
			if err != nil || conversion == nil {
				continue
			}
			if err := isValid(conversion.Interim); err != nil && isValid(live) == nil && isValid(next) == nil {
				t.Errorf("%v, %s: %.600v", pair, next.Name, err)
			}
			alone := next.DeepCopy()
			alone.Spec.Versions, alone.Spec.Conversion = []versions.Version{*versions.Find(next, to)}, nil
			for _, form := range []*versions.CRD{live, alone} {
				if lost := check.AtRisk(form, conversion.Interim); len(lost) > 0 {
					t.Errorf("%v, %s would lose %.600v", pair, next.Name, fmt.Sprint(lost))
				}
			}
		}
	}
}

func TestAHelmReleaseIsMovedOrRefused(t *testing.T) {
	const head = "apiVersion: helm.toolkit.fluxcd.io/%s\nkind: HelmRelease\nmetadata: {name: app}\nspec:\n  interval: 5m\n  chart:\n    spec:\n      chart: app\n      sourceRef: {kind: GitRepository, name: app}\n"
	set, err := ops.ReadRules("../../examples/conversions/flux-helmrelease.yaml")
	if err != nil {
		t.Fatal(err)
	}
	crds := crdsOfBundle(t, testkit.Data(t, "community-operators", "operators", "flux", "2.3.0"))
	for before, after := range map[string]string{
		"      valuesFile: ./a.yaml # first\n":                           "      valuesFiles: [./a.yaml] # first\n",
		"      valuesFile: a.yaml\n      valuesFiles:\n      - b.yaml\n": "      valuesFiles:\n      - a.yaml\n      - b.yaml\n",
		"  postRenderers:\n  - kustomize:\n      patchesJson6902:\n      - {target: {kind: Pod}, patch: [{op: remove, path: /a}]}\n      patchesStrategicMerge:\n      - kind: Pod\n        spec:\n          priority: ${HIGH}\n": "" +
			"  postRenderers:\n  - kustomize:\n      patches:\n      - patch: |\n          kind: Pod\n          spec:\n            priority: ${HIGH}\n" +
			"      - patch: |\n          - op: remove\n            path: /a\n        target:\n          kind: Pod\n",
	} {
		file := convert.File{Text: fmt.Sprintf(head, "v2beta1") + before}
		if plain, _ := convert.New(crds, nil, "").Convert(t.Context(), file); !plain.Findings.Blocking().Has(check.ValueDropped) {
			t.Errorf("with no rules: %v", plain.Findings)
		}
		result, err := convert.New(crds, set, "").Convert(t.Context(), file)
		if got := convert.Patched(file.Text, result.Hunks); err != nil || len(result.Findings) > 0 || got != fmt.Sprintf(head, "v2")+after {
			t.Errorf("%v, %v:\n%s", err, result.Findings, got)
		}
	}
}

func TestAPatchOfASecretIsHidden(t *testing.T) {
	const text = `{apiVersion: helm.toolkit.fluxcd.io/v2beta1, kind: HelmRelease, spec: {postRenderers: [{kustomize: {
  patchesJson6902: [{target: {kind: Secret}, patch: [{op: add, path: /data/a, value: first}]}],
  patches: [{patch: "{kind: Secret, data: {b: second}}"}]}}]}}
`
	set, err := ops.ReadRules("../../examples/conversions/flux-helmrelease.yaml")
	if err != nil {
		t.Fatal(err)
	}
	crds := crdsOfBundle(t, testkit.Data(t, "community-operators", "operators", "flux", "2.3.0"))
	result, err := convert.New(crds, set, "").Convert(t.Context(), convert.File{Text: text})
	if err != nil || len(result.Hunks) == 0 || !slices.Contains(result.Hunks[0].Passwords, "first") || !slices.Contains(result.Hunks[0].Passwords, "second") {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestExternalSecretsExamplesChangeOnlyInTheirVersion(t *testing.T) {
	converter := convert.New(crdsIn(t, testkit.Upstream(t, "external-secrets-0.16.2"), "deploy/crds"), nil, "")
	// Two examples of v1alpha1 have fields that v1 lacks.
	converter.Only = func(version string) bool { return version == "v1beta1" }
	files, err := worktree.Convert(t.Context(), converter, testkit.Upstream(t, "external-secrets-0.15.1"))
	if err != nil {
		t.Fatal(err)
	}
	changed := 0
	for _, file := range files {
		if err := file.Findings.Err(); err != nil {
			t.Errorf("%s: %v", file.Name, err)
		}
		for _, hunk := range file.Hunks {
			if changed++; len(hunk.Removed) != 1 || !slices.Equal(hunk.Added, []string{strings.Replace(hunk.Removed[0], "apiVersion: external-secrets.io/v1beta1", "apiVersion: external-secrets.io/v1", 1)}) {
				t.Errorf("%s: %q becomes %q", file.Name, hunk.Removed, hunk.Added)
			}
		}
	}
	if t.Logf("%d lines change", changed); changed < 100 {
		t.Error("too few examples are converted")
	}
}

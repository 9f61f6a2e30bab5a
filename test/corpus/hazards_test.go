package corpus_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// hazardSample is PACKAGE/FROM, with the outcome that each must have.
var hazardSample = map[string]outcome{
	"codeflare-operator/1.2.0":         passed,
	"automotive-infra/0.0.2":           refused,
	"dell-csm-operator/0.3.0":          migrated,
	"keycloak-operator/20.0.0-alpha.7": refused,
	"strimzi-kafka-operator/0.51.0":    migrated,
}

type outcome string

const (
	passed       outcome = "passed"
	migrated     outcome = "migrated"
	refused      outcome = "refused"
	needsWebhook outcome = "needs a webhook"
	unusable     outcome = "not accepted by the cluster"
)

// TestHazardousUpgradesLoseNothing upgrades between neighbouring versions whose
// CRDs differ dangerously, with the older one's examples stored.
func TestHazardousUpgradesLoseNothing(t *testing.T) { eachHazard(t, hazardSample, (*upgrade).try) }

// eachHazard tries every pair, or else those of a sample, which gives the outcome that each must have.
func eachHazard(t *testing.T, sample map[string]outcome, try func(u *upgrade, from, to string) outcome) {
	table, err := os.ReadFile(testkit.Data(t, "crd-hazards.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("DAVIT_CACHE_DIR", t.TempDir())
	c := newCluster(t)
	seen, tally := map[string]bool{"package/from": true}, map[outcome]int{}
	for line := range strings.Lines(string(table)) {
		columns := strings.Split(line, "\t")
		pair := columns[0] + "/" + columns[1]
		want, sampled := sample[pair]
		if seen[pair] || !sampled && os.Getenv("DAVIT_TEST_ALL") == "" {
			continue
		}
		seen[pair] = true
		t.Run(pair, func(t *testing.T) {
			defer c.deleteCRDs(t)
			u := &upgrade{t: t, cluster: c, user: c.NewAdmin(t), client: c.client, namespace: c.Namespace(t)}
			dir := func(version string) string {
				return testkit.Data(t, "community-operators", "operators", columns[0], version)
			}
			got := try(u, dir(columns[1]), dir(columns[2]))
			t.Logf("%s, with %d objects stored", got, len(u.stored))
			if tally[got]++; sampled && got != want {
				t.Errorf("outcome = %s, want %s", got, want)
			}
		})
	}
	t.Log(tally)
}

type upgrade struct {
	t         *testing.T
	cluster   *cluster
	user      *testcluster.Cluster
	client    *kube.Client
	namespace string
	// stored is the examples as the server returned them.
	stored []*unstructured.Unstructured
}

type installResult struct {
	Status   string
	Error    string
	Findings finding.List
	Changes  []struct{ Action string }
}

func (u *upgrade) install(dir, name string) installResult {
	var out, log bytes.Buffer
	cli.Run(u.t.Context(), []string{
		"install", dir, "--only-crds", "--no-deps", "--name", name, "-n", u.namespace, "-y", "-o", "json", "--timeout=2m", "--kubeconfig", u.user.Kubeconfig,
	}, cli.Streams{In: &bytes.Buffer{}, Out: &out, Err: &log})
	var result installResult
	if err := json.Unmarshal(out.Bytes(), &result); err != nil {
		u.t.Fatalf("%v\n%s", err, &log)
	}
	return result
}

func (u *upgrade) try(from, to string) outcome {
	if result := u.install(from, "crds"); result.Status != "applied" {
		u.t.Logf("the older: %s %v", result.Error, result.Findings.Blocking())
		return unusable
	}
	before := u.crds()
	u.storeExamples(from, before)
	writes := len(u.user.Writes(u.t))
	result := u.install(to, "crds")
	switch {
	case result.Status == "applied" || result.Status == "unchanged":
		return u.verifyIntact(result, before)
	case len(u.user.Writes(u.t)) > writes:
		u.t.Fatalf("the upgrade failed part-way: %s", result.Error)
	}
	u.t.Log(result.Error, result.Findings.Blocking())
	if result.Findings.Has("CRDNameTaken") {
		// The server would never serve it beside the older CRD, which is not deleted.
		return refused
	}
	u.cluster.deleteCRDs(u.t)
	if u.install(to, "fresh").Status != "applied" {
		return unusable
	}
	return u.verifyHarm(result.Findings.Blocking(), before)
}

func (u *upgrade) crds() []apiextensionsv1.CustomResourceDefinition {
	list, err := u.client.CRDs.List(u.t.Context(), metav1.ListOptions{})
	if err != nil {
		u.t.Fatal(err)
	}
	return list.Items
}

func crdOf(object *unstructured.Unstructured, all []apiextensionsv1.CustomResourceDefinition) *versions.CRD {
	for i, crd := range all {
		if gvk := object.GroupVersionKind(); crd.Spec.Group == gvk.Group && crd.Spec.Names.Kind == gvk.Kind {
			return &all[i]
		}
	}
	return nil
}

func (u *upgrade) objects(crd *versions.CRD, version string) dynamic.ResourceInterface {
	if crd.Spec.Scope == apiextensionsv1.ClusterScoped {
		return u.client.In(versions.Resource(crd, version), "")
	}
	return u.client.In(versions.Resource(crd, version), u.namespace)
}

func (u *upgrade) create(ctx context.Context, crd *versions.CRD, version string, object *unstructured.Unstructured, dryRun ...string) (created *unstructured.Unstructured, err error) {
	fresh := &unstructured.Unstructured{Object: maps.Clone(object.Object)}
	fresh.Object["metadata"] = map[string]any{"name": object.GetName()}
	fresh.SetAPIVersion(versions.APIVersion(crd, version))
	testkit.Eventually(u.t, func() error {
		created, err = u.objects(crd, version).Create(ctx, fresh, metav1.CreateOptions{DryRun: dryRun})
		if apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	return created, err
}

func (u *upgrade) storeExamples(dir string, crds []apiextensionsv1.CustomResourceDefinition) {
	b, err := bundle.Load(os.DirFS(dir))
	if err != nil {
		u.t.Fatal(err)
	}
	list := fmt.Sprintf(`{"apiVersion": "v1", "kind": "List", "items": %s}`, b.CSV.Annotations["alm-examples"])
	documents, _ := manifest.Parse("alm-examples", []byte(list), manifest.Lenient)
	examples, _ := manifest.Objects(documents)
	stored := make([]*unstructured.Unstructured, len(examples))
	var creating sync.WaitGroup
	for i, example := range examples {
		// Side by side, because the server delays each create on a new CRD by two seconds.
		if crd, version := crdOf(example, crds), example.GroupVersionKind().Version; crd != nil && versions.Serves(crd, version) {
			creating.Go(func() { stored[i], _ = u.create(u.t.Context(), crd, version, example) })
		}
	}
	creating.Wait()
	// Many published examples are not valid under their own CRD.
	u.stored = slices.DeleteFunc(stored, func(o *unstructured.Unstructured) bool { return o == nil })
}

func (u *upgrade) verifyIntact(result installResult, before []apiextensionsv1.CustomResourceDefinition) outcome {
	after := u.crds()
	for _, object := range u.stored {
		crd, version := crdOf(object, after), object.GroupVersionKind().Version
		if !versions.Serves(crd, version) {
			version = versions.Readable(crd)
		}
		testkit.Eventually(u.t, func() error {
			got, err := u.objects(crd, version).Get(u.t.Context(), object.GetName(), metav1.GetOptions{})
			if err != nil && versions.HasWebhook(crd) && !apierrors.IsNotFound(err) {
				got, err = u.objects(crd, versions.Storage(crdOf(object, before))).Get(u.t.Context(), object.GetName(), metav1.GetOptions{})
			}
			if err == nil {
				if lost := lostValues(object, got); len(lost) > 0 {
					u.t.Errorf("%s %s lost %v", object.GetKind(), object.GetName(), lost)
				}
			}
			return err
		})
	}
	switch {
	case result.Findings.Has("HeldBack"):
		return needsWebhook
	case slices.ContainsFunc(result.Changes, func(c struct{ Action string }) bool { return c.Action == "migrate" }):
		return migrated
	}
	return passed
}

// verifyHarm puts the stored objects to the newer CRDs, installed afresh, and
// requires the server itself to drop or reject what each finding names.
func (u *upgrade) verifyHarm(blocking finding.List, before []apiextensionsv1.CustomResourceDefinition) outcome {
	after, result := u.crds(), refused
	harm := map[string][]string{}
	for _, object := range u.stored {
		old, crd := crdOf(object, before), crdOf(object, after)
		if crd == nil {
			continue
		}
		// The server warns of the fields that it drops even from an object that it then rejects.
		ctx := kube.WithWarnings(u.t.Context(), func(text string) { harm[old.Name] = append(harm[old.Name], text) })
		for _, version := range slices.DeleteFunc([]string{object.GroupVersionKind().Version, versions.Storage(old), versions.Storage(crd), versions.Preferred(crd)}, func(v string) bool { return !versions.Serves(crd, v) }) {
			if got, err := u.create(ctx, crd, version, object, metav1.DryRunAll); err != nil {
				harm[old.Name] = append(harm[old.Name], err.Error())
			} else {
				harm[old.Name] = append(harm[old.Name], lostValues(object, got)...)
			}
		}
	}
	for _, f := range blocking {
		name := strings.TrimPrefix(f.Object, "CustomResourceDefinition/")
		named := func(crd apiextensionsv1.CustomResourceDefinition) bool { return crd.Name == name }
		i, j := slices.IndexFunc(before, named), slices.IndexFunc(after, named)
		switch {
		case i < 0 || j < 0:
			u.t.Errorf("refused for no CRD of both: %s", f)
		case before[i].Spec.Scope != after[j].Spec.Scope || before[i].Spec.Names.Kind != after[j].Spec.Names.Kind:
		case f.Code == "ObjectsUnreadable" && versions.HasWebhook(&before[i]):
			result = needsWebhook
		case slices.ContainsFunc(harm[name], func(h string) bool { return namesSameField(f.Cause, h) }):
		case versions.HasWebhook(&before[i]) || versions.HasWebhook(&after[j]):
			result = needsWebhook
		default:
			u.t.Errorf("the server does no such harm: %s\nIt does: %q", f, harm[name])
		}
	}
	return result
}

var fieldPath = regexp.MustCompile(`\b(spec|status)\b[\w.\[\]*-]*`)

// namesSameField compares the last names of the paths in a finding and in what the server did.
func namesSameField(cause, harm string) bool {
	paths := fieldPath.FindAllString(cause, -1)
	return len(paths) == 0 || slices.ContainsFunc(paths, func(path string) bool {
		parts := strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(".[]*0123456789", r) })
		return strings.Contains(harm, parts[len(parts)-1])
	})
}

func lostValues(before, after *unstructured.Unstructured) []string {
	var lost []string
	var walk func(path string, was, is any)
	walk = func(path string, was, is any) {
		switch was := was.(type) {
		case map[string]any:
			object, ok := is.(map[string]any)
			if !ok && len(was) == 0 {
				lost = append(lost, path)
			}
			for key, value := range was {
				if kept, found := object[key]; found || value != nil {
					walk(path+"."+key, value, kept)
				} else {
					lost = append(lost, path+"."+key)
				}
			}
		case []any:
			list, _ := is.([]any)
			if list == nil || len(list) != len(was) {
				lost = append(lost, path)
				return
			}
			for i := range was {
				walk(fmt.Sprintf("%s[%d]", path, i), was[i], list[i])
			}
		default:
			if was != is {
				lost = append(lost, path)
			}
		}
	}
	for key, value := range before.Object {
		if key != "apiVersion" && key != "metadata" {
			walk(key, value, after.Object[key])
		}
	}
	return lost
}

// Package adopt_test takes over a real control plane that is laid out as upstream OLM leaves one.
package adopt_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/operator-framework/api/crds"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m)) }

// operator is what the templates in testdata are filled with.
type operator struct {
	Name, Version, Account string
	Webhook, Failed        bool
}

// site is the cluster and its catalog. Objects are named KIND/NAMESPACE/NAME.
type site struct {
	t         *testing.T
	cluster   *testcluster.Cluster
	admin     *kube.Client
	image     string
	templates *template.Template
}

func newSite(t *testing.T) *site {
	s := &site{t: t, cluster: testcluster.Get(t), image: testkit.Registry(t) + "/main:latest"}
	s.cluster.NeedControllers(t)
	t.Setenv("DAVIT_CACHE_DIR", t.TempDir())
	t.Setenv("DAVIT_DEFAULT_CATALOG", "none")
	var err error
	s.admin, err = kube.New(s.cluster.Config)
	s.check(err)
	s.templates, err = template.New("").Funcs(template.FuncMap{"dir": path.Dir, "base": path.Base, "list": func(all ...string) []string { return all }}).ParseGlob("testdata/*.yaml")
	s.check(err)
	for _, crd := range []*apiextensionsv1.CustomResourceDefinition{
		crds.CatalogSource(), crds.ClusterServiceVersion(), crds.InstallPlan(), crds.OLMConfig(), crds.OperatorCondition(), crds.OperatorGroup(), crds.Operator(), crds.Subscription(),
	} {
		_, err := s.admin.CRDs.Create(t.Context(), crd, metav1.CreateOptions{FieldManager: "kubectl-create"})
		s.check(err)
	}
	definitions, err := api.CRDs()
	s.check(err)
	for _, crd := range definitions {
		s.create(s.json(crd))
	}
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) json(value any) string {
	data, err := json.Marshal(value)
	s.check(err)
	return string(data)
}

func (s *site) fill(name string, data any) string {
	var text strings.Builder
	s.check(s.templates.ExecuteTemplate(&text, name, data))
	return text.String()
}

// of waits for a kind to be served. Things go by their API group.
func (s *site) of(kind, namespace string) (found dynamic.ResourceInterface) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		facts, err := s.admin.Cluster(s.t.Context())
		s.check(err)
		for gvk := range facts.APIs {
			if served, _ := facts.Find(gvk.GroupKind()); gvk.Kind == kind || gvk.GroupKind().String() == kind {
				found = s.admin.In(served.Resource, namespace)
				return nil
			}
		}
		s.admin.Forget()
		return fmt.Errorf("%s is not served", kind)
	})
	return found
}

func (s *site) locate(object string) (dynamic.ResourceInterface, string) {
	parts := strings.Split(object, "/")
	return s.of(parts[0], parts[1]), parts[2]
}

var (
	ownerPattern   = regexp.MustCompile(`(OWNER|CONTROLLER)\((.*?)\)`)
	managerPattern = regexp.MustCompile(`# manager: (\S+)`)
)

// create writes each document as the field manager that a comment in it names, and then its status.
func (s *site) create(text string) {
	s.t.Helper()
	for document := range strings.SplitSeq(text, "---\n") {
		document = ownerPattern.ReplaceAllStringFunc(document, func(call string) string {
			parts := ownerPattern.FindStringSubmatch(call)
			return "{" + s.get(parts[2], "apiVersion: {.apiVersion}, kind: {.kind}, name: {.metadata.name}, uid: {.metadata.uid}") + fmt.Sprintf(", controller: %t}", parts[1] == "CONTROLLER")
		})
		// Upstream spells this one kind so.
		document = strings.ReplaceAll(document, "kind: CustomResourceDefinition, name:", "kind: customresourcedefinition, name:")
		manager := "kubectl-create"
		if named := managerPattern.FindStringSubmatch(document); named != nil {
			manager = named[1]
		}
		documents, err := manifest.Parse("layout.yaml", []byte("---\n"+document), manifest.Strict)
		s.check(err)
		objects, err := manifest.Objects(documents)
		s.check(err)
		for _, object := range objects {
			api := s.of(object.GroupVersionKind().GroupKind().String(), object.GetNamespace())
			made, err := api.Create(s.t.Context(), object, metav1.CreateOptions{FieldManager: manager})
			if s.check(err); object.Object["status"] != nil {
				made.Object["status"] = object.Object["status"]
				_, err = api.UpdateStatus(s.t.Context(), made, metav1.UpdateOptions{FieldManager: manager})
				s.check(err)
			}
		}
	}
}

// helmRecord stores an extension's release as upstream does, split over an index and a chunk.
func (s *site) helmRecord(o operator) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	deployment := fmt.Sprintf("---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: %s, namespace: ext}\n%s", o.Name, s.fill("deployment", o))
	s.check(json.NewEncoder(zip).Encode(map[string]any{"info": map[string]string{"status": "deployed"}, "manifest": deployment}))
	s.check(zip.Close())
	s.create(fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: operatorframework.io/index.v1, data: {chunk: %[2]s}, stringData: {extraChunks: '["%[1]s-rest"]'},
  metadata: {name: sh.helm.release.v1.%[1]s.v1, namespace: olmv1-system, labels: {version: "1"}, ownerReferences: [CONTROLLER(ClusterExtension//%[1]s)]}}
---
{apiVersion: v1, kind: Secret, type: operatorframework.io/chunk.v1, data: {chunk: %[3]s}, metadata: {name: %[1]s-rest, namespace: olmv1-system}}`,
		o.Name, s.json(packed.Bytes()[:20]), s.json(packed.Bytes()[20:])))
}

// publish pushes a catalog in which each operator has version 1.0.0, and its own if that is another.
func (s *site) publish(operators ...operator) {
	type object = map[string]any
	var blobs []string
	for _, o := range operators {
		var entries []object
		for _, o.Version = range []string{"1.0.0", o.Version}[:1+min(len(o.Version), 1)] {
			entry := object{"name": o.Name + ".v" + o.Version}
			if len(entries) > 0 {
				entry["replaces"] = entries[0]["name"]
			}
			entries = append(entries, entry)
			properties := []object{{"type": "olm.package", "value": object{"packageName": o.Name, "version": o.Version}}}
			for text := range strings.SplitSeq(s.fill("bundle", o), "---\n") {
				properties = append(properties, object{"type": "olm.bundle.object", "value": object{"data": []byte(text)}})
			}
			blobs = append(blobs, s.json(object{"schema": "olm.bundle", "package": o.Name, "name": entry["name"], "properties": properties}))
		}
		blobs = append(blobs, s.json(object{"schema": "olm.package", "name": o.Name, "defaultChannel": "stable"}),
			s.json(object{"schema": "olm.channel", "package": o.Name, "name": "stable", "entries": entries}))
	}
	file := filepath.Join(s.t.TempDir(), "catalog.json")
	s.check(os.WriteFile(file, []byte(strings.Join(blobs, "\n")), 0o600))
	s.davit(0, fmt.Sprintf("catalog build %s --out %s --push %s", file, filepath.Join(s.t.TempDir(), "out"), s.image))
}

func (s *site) run(ctx context.Context, as *testcluster.Cluster, line string) (status int, output string) {
	out, err := os.CreateTemp(s.t.TempDir(), "")
	if err != nil {
		return -1, err.Error()
	}
	status = cli.Run(ctx, append(strings.Fields(line), "--kubeconfig", as.Kubeconfig), cli.Streams{In: strings.NewReader(""), Out: out, Err: out})
	text, _ := os.ReadFile(out.Name())
	_ = out.Close()
	return status, string(text)
}

// davit runs a command line that must end with that status, and print all of some texts.
func (s *site) davit(status int, line string, texts ...string) string {
	s.t.Helper()
	got, output := s.run(s.t.Context(), s.cluster, line)
	if got != status {
		s.t.Fatalf("davit %s ended with %d, want %d\n%s", line, got, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
			s.t.Errorf("davit %s does not say %q:\n%s", line, text, output)
		}
	}
	return output
}

// startController returns a function that waits for it to stop by itself, and gives its output.
func (s *site) startController() (ended func() string) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var output string
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, output = s.run(ctx, s.cluster, "controller")
	}()
	s.t.Cleanup(func() {
		cancel()
		if <-done; s.t.Failed() {
			s.t.Log(output)
		}
	})
	return func() string {
		select {
		case <-done:
		case <-time.After(testkit.Timeout):
			s.t.Fatal("the controller is still running")
		}
		return output
	}
}

// get prints an object, or with no name the list, through a JSONPath template. One that does not exist is "gone".
func (s *site) get(object, format string) string {
	s.t.Helper()
	api, name := s.locate(object)
	var content map[string]any
	if name == "" {
		list, err := api.List(s.t.Context(), metav1.ListOptions{})
		s.check(err)
		content = list.UnstructuredContent()
	} else {
		found, err := api.Get(s.t.Context(), name, metav1.GetOptions{})
		if s.check(client.IgnoreNotFound(err)); err != nil {
			return "gone"
		}
		content = found.Object
	}
	var out strings.Builder
	query := jsonpath.New("").AllowMissingKeys(true)
	s.check(query.Parse(format))
	s.check(query.Execute(&out, content))
	return out.String()
}

func (s *site) await(object, format, want string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		if got := s.get(object, format); got != want {
			return fmt.Errorf("%s %s is %q, want %q\n%s", object, format, got, want, s.get(object, "{.metadata.annotations} {.status}"))
		}
		return nil
	})
}

func (s *site) want(object, format, want string) {
	s.t.Helper()
	if got := s.get(object, format); got != want {
		s.t.Errorf("%s %s is %q, want %q", object, format, got, want)
	}
}

func (s *site) patch(object, patch string) {
	s.t.Helper()
	api, name := s.locate(object)
	_, err := api.Patch(s.t.Context(), name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{FieldManager: "kubectl-patch"})
	s.check(err)
}

func (s *site) delete(object string) {
	s.t.Helper()
	api, name := s.locate(object)
	s.check(api.Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}

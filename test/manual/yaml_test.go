package manual

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/mirror"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog/build"
	"github.com/davit-k8s/davit/internal/source/signature"
	"github.com/davit-k8s/davit/internal/source/stack"
	"github.com/davit-k8s/davit/internal/testcluster"
)

// server is an API server that has OLM's CRDs.
type server struct {
	*testcluster.Cluster
	mapper meta.RESTMapper
}

func newServer(t *testing.T, cluster *testcluster.Cluster) server {
	newReader(t, cluster.Kubeconfig).run(t, "davit olm install --no-controller --no-default-catalog -y", 0)
	groups, err := restmapper.GetAPIGroupResources(cluster.Client.Discovery())
	check(t, err)
	return server{cluster, restmapper.NewDiscoveryRESTMapper(groups)}
}

func (s server) resourceOf(object *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	kind := object.GroupVersionKind()
	mapping, err := s.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	return s.Dynamic.Resource(mapping.Resource).Namespace(object.GetNamespace()), nil
}

// dryRun puts each object in the namespace default, since its own may not exist.
func (s server) dryRun(ctx context.Context, place string, text []byte) error {
	objects, err := manifest.ParseObjects(place, text)
	for _, object := range objects {
		if object.GetNamespace() != "" {
			object.SetNamespace("default")
		}
		resource, err := s.resourceOf(object)
		if err == nil {
			_, err = resource.Create(ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict})
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return err
}

// pullExample stands in for a registry: NAME-bundle:vVERSION is the example operator under that name.
func pullExample(_ context.Context, image string) (fs.FS, error) {
	name, version, _ := strings.Cut(filepath.Base(image), "-bundle:v")
	example, renamed := os.DirFS(filepath.Join(root, "examples", "catalog", "bookshop", version)), fstest.MapFS{}
	files, err := fs.Glob(example, "*/*")
	for _, file := range files {
		data, readErr := fs.ReadFile(example, file)
		renamed[file], err = &fstest.MapFile{Data: bytes.ReplaceAll(data, []byte("bookshop"), []byte(name))}, errors.Join(err, readErr)
	}
	return renamed, err
}

// read gives a block to the reader that it is meant for.
func (s server) read(t *testing.T, block excerpt) error {
	text := []byte(block.text)
	documents, err := manifest.Parse(block.place, text, manifest.Strict)
	if err != nil {
		return err
	}
	fields, _ := documents[0].Value.(map[string]any)
	switch kind := documents[0].Kind(); {
	case kind == "Stack":
		_, err = stack.Parse(block.place, text)
	case kind == "Conversion":
		_, err = rules.Parse(block.place, text)
	case kind == "MirrorSettings":
		file := filepath.Join(t.TempDir(), "settings.yaml")
		check(t, os.WriteFile(file, text, 0o600))
		_, err = mirror.LoadSettings(file)
	case kind == "IstioOperator":
		file := filepath.Join(t.TempDir(), "istio.yaml")
		check(t, os.WriteFile(file, text, 0o600))
		newReader(t, "").run(t, "davit istio profile dump -f '"+file+"'", 0)
	case kind == "SignaturePolicy":
		// Loading it would need the keys that it names.
		err = manifest.Unmarshal(block.place, text, &signature.Policy{})
	case kind != "":
		err = s.dryRun(t.Context(), block.place, text)
	case fields["patches"] != nil || fields["readiness"] != nil:
		const head = "apiVersion: davit.dev/v1alpha1\nkind: Stack\nmetadata: {name: s}\nspec:\n  components:\n  - name: c\n    source: ./c\n"
		_, err = stack.Parse(block.place, []byte(head+strings.ReplaceAll("\n"+block.text, "\n", "\n    ")))
	case fields["schema"] != nil:
		_, err = build.FromTemplate(t.Context(), fstest.MapFS{"template.yaml": {Data: text}}, "template.yaml", pullExample, build.Options{Out: filepath.Join(t.TempDir(), "catalog")})
	default:
		if _, err = bundle.ConfigOf(block.place, fields); err != nil {
			err = fmt.Errorf("%w\nIf this is not an operator's config, add its reader to this test.", err)
		}
	}
	return err
}

func TestYAMLIsAccepted(t *testing.T) {
	s, checked := newServer(t, testcluster.Get(t)), 0
	for _, p := range readPages(t) {
		for _, block := range p.blocks {
			if block.language() != "yaml" {
				continue
			}
			checked++
			if err := s.read(t, block); err != nil {
				t.Errorf("%s: %v", block.place, err)
			}
		}
	}
	report(t, checked, "blocks")

	for _, name := range []string{"argocd/health.yaml", "crd-check/access.yaml", "crd-check/job.yaml"} {
		if err := s.dryRun(t.Context(), name, gitopsFile(t, name)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	misspelt := "apiVersion: operators.coreos.com/v1\nkind: OperatorGroup\nmetadata: {name: a, namespace: b}\nspec: {targetNamespace: c}"
	if s.read(t, excerpt{text: misspelt}) == nil {
		t.Error("a misspelt field passes")
	}
}

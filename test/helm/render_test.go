package helm_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/values"
)

// fields maps the path of each value in an object to its text. A string is quoted, unless it is in a Secret's data.
type fields map[string]string

func fieldsOf(object *unstructured.Unstructured) fields {
	all := fields{}
	values.WalkLeaves(nil, values.Floats(object.Object), func(path values.Path, value any) {
		text, isText := value.(string)
		switch inSecret := isText && object.GetKind() == "Secret"; {
		case inSecret && path[0].Name == "stringData":
			all["data."+path[1:].String()] = base64.StdEncoding.EncodeToString([]byte(text))
		case inSecret && path[0].Name == "data":
			all[path.String()] = text
		default:
			all[path.String()] = fmt.Sprintf("%#v", value)
		}
	})
	return all
}

// place is a field of an object. It has no namespace, since a template may leave that out.
type place struct{ kind, name, path string }

func (p place) String() string { return p.kind + "/" + p.name + " " + p.path }

// rendered runs a command that prints objects.
func rendered(t *testing.T, c command) map[release.Ref]fields {
	t.Helper()
	stream, err := c.run(t.Context(), "")
	check(t, err)
	documents, err := manifest.Parse("output", stream, manifest.Lenient)
	check(t, err)
	objects, err := manifest.Objects(documents)
	check(t, err)
	all := map[release.Ref]fields{}
	for _, object := range objects {
		all[release.RefOf(object)] = fieldsOf(object)
	}
	return all
}

// compareRenders checks that davit renders what Helm does. It returns the places of
// generated values, which are those that differ between two of Helm's own renders.
func compareRenders(t *testing.T, name string, source []string, counts tally) map[place]bool {
	t.Helper()
	template := helm("template", name, "--include-crds", "--skip-tests", "--kube-version", "v1.37.0").with(source)
	want, again := rendered(t, template), rendered(t, template)
	got := rendered(t, davit("render", "--name", name).with(source))
	generated := map[place]bool{}
	for _, ref := range union(want, got) {
		if maps.Equal(want[ref], got[ref]) && maps.Equal(want[ref], again[ref]) {
			continue
		}
		for _, path := range union(want[ref], got[ref]) {
			at := place{ref.Kind, ref.Name, path}
			theirs, ours := want[ref][path], got[ref][path]
			if generated[at] = theirs != again[ref][path]; shape(ours) != shape(theirs) || ours != theirs && !generated[at] {
				t.Errorf("render %s: %s is %.200s, and %.200s under Helm", source[0], at, ours, theirs)
			}
		}
	}
	counts["renders compared"]++
	maps.DeleteFunc(generated, func(_ place, is bool) bool { return !is })
	return generated
}

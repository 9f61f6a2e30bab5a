package chart

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
)

// HelmRelease is one revision as Helm recorded it.
type HelmRelease struct {
	Name, Chart, Version string
	Namespace            string
	Description          string
	Revision             int
	// Later are the revisions after this one, oldest first. None of them was deployed.
	Later []*HelmRelease
	// values are those that the user gave, with every whole number as an integer.
	values    map[string]any
	documents []Document
	hooks     []Document
	// integers means that the chart renders only if they stay so.
	integers bool
	// failed means that the revision did not finish, so its hooks may not have run.
	failed bool
	// templates is a hash of the chart's, if the record has them. defaults may have its subcharts' too.
	templates string
	defaults  map[string]any
}

// DecodeHelmRelease reads the release key of one of Helm's records.
func DecodeHelmRelease(encoded []byte) (*HelmRelease, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil {
		return nil, err
	}
	var text io.Reader = bytes.NewReader(data)
	if unpacked, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		text = io.LimitReader(unpacked, maxBytes)
	}
	var record struct {
		Name, Namespace, Manifest string
		Hooks                     []struct{ Manifest string }
		Version                   int
		Config                    values.Tree
		Info                      struct{ Status, Description string }
		Chart                     struct {
			Metadata  struct{ Name, Version string }
			Templates []common.File
			Values    map[string]any
		}
	}
	if err := json.NewDecoder(text).Decode(&record); err != nil {
		return nil, err
	}
	documents, err := parser{deferred: &deferredCRDs{}}.parse([]stream{{file: "Helm's last render", text: record.Manifest}})
	if err != nil {
		return nil, err
	}
	var hooks []Document
	for _, hook := range record.Hooks {
		// Helm reads a hook only when it runs it, so one that never ran may be malformed.
		parsed, _ := parser{deferred: &deferredCRDs{}}.parse([]stream{{file: "Helm's last render", text: hook.Manifest}})
		hooks = append(hooks, parsed...)
	}
	return &HelmRelease{
		Namespace: record.Namespace, Description: record.Info.Description, hooks: hooks,
		Name: record.Name, Chart: record.Chart.Metadata.Name, Version: record.Chart.Metadata.Version,
		Revision: record.Version, values: record.Config.Map(), documents: documents, failed: record.Info.Status == "failed",
		templates: hashOfFiles(record.Chart.Templates), defaults: record.Chart.Values,
	}, nil
}

// Layer returns the release's values, to go under the user's.
func (h *HelmRelease) Layer() values.Layer {
	// Helm's record does not tell --set's integers from a file's floats. They
	// print alike below a million; above it, the manifest shows which it was.
	printed, _ := json.Marshal(h.documents)
	tree := values.New(values.Layer{Values: h.values})
	values.WalkLeaves(nil, h.values, func(path values.Path, value any) {
		integer, ok := value.(int64)
		if number := float64(integer); ok && !h.integers && (math.Abs(number) < 1e6 || bytes.Contains(printed, fmt.Append(nil, number))) {
			_ = tree.Set(values.Assignment{Path: path, Value: number}) // The path exists.
		}
	})
	return values.Layer{Origin: values.Origin{Layer: "Helm release " + h.Name}, Values: tree.Map()}
}

// TypeNumbers works out whether the release's whole numbers came from --set. A chart that compares one with an integer fails on a file's float.
func (c *Chart) TypeNumbers(ctx context.Context, in Install) {
	h := in.Adopting
	renders := func(given map[string]any) bool {
		_, err := c.Render(ctx, Options{Name: in.Name, Namespace: in.Namespace, Values: given, Cluster: in.Cluster, Coming: in.Coming, Lookup: in.Lookup, Revision: h.renderedAs()})
		return err == nil
	}
	floats := h.Layer().Values
	h.integers = h.integers || !reflect.DeepEqual(floats, h.values) && !renders(floats) && renders(h.values)
}

func (h *HelmRelease) equals(c *Chart, given *values.Tree) bool {
	return !h.failed && h.Chart == c.Name() && h.Version == c.Version() && hashOf(h.values) == hashOf(given.Map())
}

// renderedAs is the revision that the templates saw. Helm's rollback renders nothing, and says only in its description what it went back to.
func (h *HelmRelease) renderedAs() int {
	if number, err := strconv.Atoi(strings.TrimPrefix(h.Description, "Rollback to ")); err == nil && number > 0 && number < h.Revision {
		return number
	}
	return h.Revision
}

// nextRevision is the number that Helm would give an upgrade.
func (h *HelmRelease) nextRevision() int {
	if len(h.Later) > 0 {
		return h.Later[len(h.Later)-1].Revision + 1
	}
	return h.Revision + 1
}

// Findings says what adopting the release passes over.
func (h *HelmRelease) Findings() finding.List {
	var found finding.List
	if len(h.Later) > 0 {
		failed := h.nextRevision() - 1
		found = append(found, HelmRevisionFailed.On(h.Name, "Helm's revision %d failed, so the values of revision %d (version %s) are taken", failed, h.Revision, h.Version).
			WithFix("To go on to the failed one, give its %s and its values: helm get values %s --revision %d", remedy.Version, h.Name, failed))
	}
	return found
}

// DamagedValues finds the values in which Helm's record, being JSON, has replaced the bytes that were not UTF-8.
func DamagedValues(given *values.Tree) finding.List {
	var found finding.List
	values.WalkLeaves(nil, given.Map(), func(path values.Path, value any) {
		if text, _ := value.(string); utf8.ValidString(text) && strings.ContainsRune(text, utf8.RuneError) {
			setting := remedy.SetFile.Is(path.String() + "=FILE")
			fix := remedy.Say("Give it again: %s", setting)
			if i := slices.IndexFunc(path, func(s values.Step) bool { return s.Kind == values.Index }); i >= 0 {
				// Alone, that setting would leave the list with nothing else in it.
				fix = remedy.Say("Copy the whole list %s from helm get values to a file, and give both: %s %s", path[:i], remedy.Values.Is("THAT_FILE"), setting)
			}
			found = append(found, HelmValueDamaged.On(path.String(), "Helm's record has lost the bytes of this value that were not text").WithRemedy(fix))
		}
	})
	return found
}

// Bequeath tells a component what Helm has applied, in the revision that runs and in any that failed since.
func (h *HelmRelease) Bequeath(component *release.Component) {
	for _, revision := range slices.Concat([]*HelmRelease{h}, h.Later) {
		for _, document := range slices.Concat(revision.documents, revision.hooks) {
			component.Inherited = append(component.Inherited, document.Object)
		}
		for _, document := range revision.documents {
			named := &unstructured.Unstructured{}
			named.SetGroupVersionKind(document.Object.GroupVersionKind())
			named.SetName(document.Object.GetName())
			named.SetNamespace(cmp.Or(document.Object.GetNamespace(), h.Namespace))
			named.SetAnnotations(release.HelmAnnotations(release.ID{Namespace: h.Namespace, Name: h.Name}))
			component.Superseded = append(component.Superseded, named)
		}
	}
}

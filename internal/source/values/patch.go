package values

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/suggest"
)

// Target picks objects. A field that is left out matches all.
type Target struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind,omitempty"`
	// Name may contain * and ?.
	Name          string `json:"name,omitempty"`
	Namespace     string `json:"namespace,omitempty"`
	LabelSelector string `json:"labelSelector,omitempty"`
}

// Patch changes rendered objects.
type Patch struct {
	// Target defaults to the kind and name that a strategic merge patch gives.
	Target Target
	// Body is a map, for a strategic merge patch, or a list, for a JSON patch.
	Body   any
	Origin Origin
}

// Apply patches the matching objects in place. Those that name no namespace
// count as being in namespace. A patch that matches nothing is a finding.
func (p Patch) Apply(objects []*unstructured.Unstructured, namespace string) (finding.List, error) {
	target, selector, err := p.target()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.Origin, err)
	}
	matched := false
	var others []string
	for _, object := range objects {
		name := object.GetKind() + "/" + object.GetName()
		if !target.matches(object, namespace) || !selector.Matches(labels.Set(object.GetLabels())) {
			others = append(others, name)
			continue
		}
		matched = true
		if err := p.applyTo(object); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", p.Origin, name, err)
		}
	}
	if matched {
		return nil, nil
	}
	wanted := cmp.Or(target.Kind, "*") + "/" + cmp.Or(target.Name, "*")
	unmatched := PatchUnmatched.On(wanted, "no rendered object matches this patch").At(p.Origin.File, p.Origin.Line)
	switch nearest := suggest.Closest(wanted, others); {
	case nearest == "":
		return finding.List{unmatched.WithFix("Remove the patch: nothing is rendered.")}, nil
	case nearest == wanted || target.Name == "":
		return finding.List{unmatched.WithFix("The nearest is %s; check the target's kind, group, namespace and labels.", nearest)}, nil
	default:
		return finding.List{unmatched.WithFix("The nearest is %s.", nearest)}, nil
	}
}

func (p Patch) target() (Target, labels.Selector, error) {
	target := p.Target
	if target == (Target{}) {
		fields, _ := p.Body.(map[string]any)
		named := unstructured.Unstructured{Object: fields}
		if target = (Target{Kind: named.GetKind(), Name: named.GetName(), Namespace: named.GetNamespace()}); target.Kind == "" {
			return target, nil, errors.New("it needs a target, or a kind and a metadata.name of its own")
		}
	}
	if _, err := path.Match(target.Name, ""); err != nil {
		return target, nil, fmt.Errorf("the target's name: %w", err)
	}
	selector, err := labels.Parse(target.LabelSelector)
	if err != nil {
		return target, nil, fmt.Errorf("the target's labelSelector: %w", err)
	}
	return target, selector, nil
}

func (t Target) matches(object *unstructured.Unstructured, namespace string) bool {
	is := func(want, have string) bool { return want == "" || want == have }
	named, _ := path.Match(cmp.Or(t.Name, "*"), object.GetName())
	return named && is(t.Kind, object.GetKind()) && is(t.Group, object.GroupVersionKind().Group) &&
		is(t.Namespace, cmp.Or(object.GetNamespace(), namespace))
}

func (p Patch) applyTo(object *unstructured.Unstructured) error {
	switch body := Copy(p.Body).(type) {
	case map[string]any:
		// These only say which object is meant.
		delete(body, "apiVersion")
		delete(body, "kind")
		unstructured.RemoveNestedField(body, "metadata", "name")
		unstructured.RemoveNestedField(body, "metadata", "namespace")
		return strategicMerge(object, body)
	case []any:
		return patchJSON(object, body, applyOperations)
	}
	return errors.New("a patch is a map (strategic merge) or a list (JSON patch)")
}

// strategicMerge patches an object as kubectl does. The lists of a custom
// resource have no merge keys, so they are replaced.
func strategicMerge(object *unstructured.Unstructured, patch map[string]any) error {
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if err != nil {
		return patchJSON(object, patch, jsonpatch.MergePatch)
	}
	return patchJSON(object, patch, func(original, patch []byte) ([]byte, error) {
		merged, err := strategicpatch.StrategicMergePatch(original, patch, typed)
		// The library's message quotes the element, which may contain a secret.
		if _, key, found := strings.Cut(fmt.Sprint(err), "does not contain declared merge key: "); found {
			return nil, fmt.Errorf("each element of a merged list needs its key, %s", key)
		}
		return merged, err
	})
}

func applyOperations(original, patch []byte) ([]byte, error) {
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, errors.New("each operation needs an op, a path, and the value or from that the op takes")
	}
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = 16 << 20
	return operations.ApplyWithOptions(original, options)
}

func patchJSON(object *unstructured.Unstructured, body any, apply func(original, patch []byte) ([]byte, error)) error {
	original, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(body)
	if err != nil {
		return err
	}
	patched, err := apply(original, patch)
	if err != nil {
		return err
	}
	value, err := decodeJSON(patched)
	if err != nil {
		return err
	}
	fields, _ := value.(map[string]any)
	if fields["kind"] == nil {
		return errors.New("the patch leaves no object; to drop one, switch it off in the values")
	}
	object.Object = fields
	return nil
}

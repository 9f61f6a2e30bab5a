package versions

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// OverridesAnnotation stores a live CRD's Overrides as JSON.
const OverridesAnnotation = "davit.dev/version-overrides"

// Overrides is what an administrator has changed in a CRD that davit applies.
type Overrides struct {
	// Storage stands in for the versions in Replaces. A manifest that moves on
	// to any other storage version is followed.
	Storage    string   `json:"storage,omitempty"`
	Replaces   []string `json:"replaces,omitempty"`
	Deprecated []string `json:"deprecated,omitempty"`
	Unserved   []string `json:"unserved,omitempty"`
	Removed    []string `json:"removed,omitempty"`
}

// OverridesOf reads the overrides that a live CRD carries.
func OverridesOf(live *CRD) (Overrides, error) {
	var o Overrides
	if text, ok := live.Annotations[OverridesAnnotation]; ok {
		if err := json.Unmarshal([]byte(text), &o); err != nil {
			return Overrides{}, fmt.Errorf("annotation %s is unreadable: %w", OverridesAnnotation, err)
		}
	}
	return o, nil
}

// Record returns edited with its differences from live added to live's overrides.
func Record(live, edited *CRD) (*CRD, error) {
	o, err := OverridesOf(live)
	if err != nil {
		return nil, err
	}
	if from, to := Storage(live), Storage(edited); from != to {
		o.Storage = to
		o.Replaces = slices.DeleteFunc(add(o.Replaces, from), func(v string) bool { return v == to })
	}
	for _, was := range live.Spec.Versions {
		now := Find(edited, was.Name)
		if now == nil {
			o.Removed = add(o.Removed, was.Name)
			continue
		}
		if was.Served && !now.Served {
			o.Unserved = add(o.Unserved, was.Name)
		}
		if now.Deprecated && !was.Deprecated {
			o.Deprecated = add(o.Deprecated, was.Name)
		}
	}
	text, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	out := edited.DeepCopy()
	metav1.SetMetaDataAnnotation(&out.ObjectMeta, OverridesAnnotation, string(text))
	return out, nil
}

func add(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

// ApplyOverrides returns next as live's overrides change it, and findings that
// say how. With no live CRD or no overrides it returns next itself.
func ApplyOverrides(live, next *CRD) (*CRD, finding.List) {
	if live == nil || live.Annotations[OverridesAnnotation] == "" {
		return next, nil
	}
	object := release.CRDRef(next.Name).String()
	undo := remedy.Run("kubectl", "annotate", "crd", next.Name, OverridesAnnotation+"-")
	o, err := OverridesOf(live)
	if err != nil {
		return next, finding.List{OverrideIgnored.On(object, "%v", err).WithFix("Remove it: %s", undo)}
	}

	out, kept, needed := o.apply(next, Storage(live))
	var found finding.List
	if len(kept) > 0 {
		found = append(found, OverrideKept.On(object, "kept as an administrator left it: %s", strings.Join(kept, ", ")).
			WithFix("To follow the manifest again: %s", undo))
	}
	for _, name := range needed {
		found = append(found, OverrideIgnored.On(object, "version %s was retired, but this manifest stores objects in it", name).
			WithFix("Apply a release that has version %s, or retire %s again afterwards.", Storage(live), name))
	}
	return out, found
}

// apply returns the edited CRD, the edits in words, and the retired versions
// that it cannot do without.
func (o Overrides) apply(crd *CRD, liveStorage string) (out *CRD, kept, needed []string) {
	out = crd
	wanted := Storage(crd)
	retired := slices.Contains(o.Unserved, wanted) || slices.Contains(o.Removed, wanted)
	switch {
	case slices.Contains(o.Replaces, wanted) && Find(crd, o.Storage) != nil:
		out = WithStorage(out, o.Storage)
	case retired && Find(crd, liveStorage) != nil:
		out = WithStorage(out, liveStorage)
	}
	storage := Storage(out)
	if storage != wanted {
		kept = append(kept, "storage in "+storage)
	}
	for _, v := range crd.Spec.Versions {
		removed, unserved := slices.Contains(o.Removed, v.Name), slices.Contains(o.Unserved, v.Name)
		if slices.Contains(o.Deprecated, v.Name) {
			out = WithDeprecated(out, v.Name)
		}
		switch {
		case (removed || unserved) && v.Name == storage:
			needed = append(needed, v.Name)
		case removed:
			out, kept = Without(out, v.Name), append(kept, v.Name+" removed")
		case unserved && v.Served:
			out, kept = WithServed(out, v.Name, false), append(kept, v.Name+" not served")
		case slices.Contains(o.Deprecated, v.Name) && !v.Deprecated:
			kept = append(kept, v.Name+" deprecated")
		}
	}
	return out, kept, needed
}

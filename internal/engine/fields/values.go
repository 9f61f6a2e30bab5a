package fields

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Key is one entry of a ConfigMap or a Secret.
type Key struct {
	// Part is data or binaryData.
	Part string
	Name string
}

func (k Key) String() string { return k.Part + "." + k.Name }

func (k Key) path() fieldpath.Path { return fieldpath.MakePathOrDie(k.Part, k.Name) }

func (k Key) in(u *unstructured.Unstructured) any { return mapAt(u.Object, k.Part)[k.Name] }

func hasValues(u *unstructured.Unstructured) bool {
	return u.GetAPIVersion() == "v1" && (u.GetKind() == "Secret" || u.GetKind() == "ConfigMap")
}

// KeysIn returns the keys of a ConfigMap or a Secret.
func KeysIn(u *unstructured.Unstructured) []Key {
	var keys []Key
	for _, part := range []string{"data", "binaryData"} {
		for _, name := range keysOf(mapAt(u.Object, part), nil) {
			keys = append(keys, Key{part, name})
		}
	}
	return keys
}

func (o Owners) priorHas(key Key, value any) bool {
	return slices.ContainsFunc(o.Priors, func(prior *unstructured.Unstructured) bool { return value != nil && key.in(prior) == value })
}

// isOwn reports whether a key's live value is one that the install wrote. One that a
// person edited in is still theirs after a chart has looked it up and applied it.
func (o Owners) isOwn(key Key) bool {
	edited := slices.ContainsFunc(o.others(key.path()), isEditor)
	return !edited && (o.priorHas(key, key.in(o.live)) || o.installOwns(key.path()))
}

// ForeignValues returns the keys of a ConfigMap or a Secret whose values others wrote.
func (o Owners) ForeignValues() []Key {
	// A service account's token is issued again.
	if !hasValues(o.live) || o.live.Object["type"] == "kubernetes.io/service-account-token" {
		return nil
	}
	return slices.DeleteFunc(KeysIn(o.live), func(key Key) bool { return key.in(o.live) == "" || o.isOwn(key) })
}

// values leaves a filled placeholder alone, and under the policy any edit that the source has not overtaken.
func (y *yielder) values() {
	wanted := KeysIn(y.Manifest)
	for _, key := range wanted {
		want, have := key.in(y.Manifest), key.in(y.live)
		if _, isText := want.(string); !isText && want != nil || want == have || y.isOwn(key) {
			continue
		}
		// A ConfigMap's value that the source had itself, and now empties, fills no placeholder.
		placeholder := want == nil || want == "" && (y.live.GetKind() == "Secret" || !y.priorHas(key, have))
		kept := y.policy.KeepsEdits && (y.priorHas(key, want) || !y.knowsManifest() && have != nil)
		switch {
		case kept || placeholder && have != nil:
			y.omit(mapAt(y.Manifest.Object, key.Part), mapAt(y.live.Object, key.Part), key.Name)
			blanked := slices.ContainsFunc(y.Priors, func(prior *unstructured.Unstructured) bool { return key.in(prior) != nil && key.in(prior) != "" })
			if owners := y.others(key.path()); (!placeholder || blanked) && len(owners) > 0 {
				y.Left = append(y.Left, Left{Field: key.String(), Manager: owners[0].Manager})
			}
		case have != nil && have != "":
			y.Displaced = append(y.Displaced, key)
		}
	}
	// A person's value that a chart has looked up and applied leaves the manifest again in a rollback.
	for _, key := range KeysIn(y.live) {
		if y.priorHas(key, key.in(y.live)) && !y.isOwn(key) && !slices.Contains(wanted, key) {
			y.Displaced = append(y.Displaced, key)
		}
	}
}

// Dropped returns a manifest of the labels, annotations and values that the last apply alone set and
// that a manifest lacks or empties. It stands for the record of an object that its install had let go of.
func (o Owners) Dropped(manifest *unstructured.Unstructured) *unstructured.Unstructured {
	o.Foreign = false
	dropped, root := map[string]any{}, o.root()
	for _, path := range [][]string{{"metadata", "labels"}, {"metadata", "annotations"}, {"data"}, {"binaryData"}} {
		at := root
		for _, name := range path {
			at = at.field(name)
		}
		for key, value := range mapAt(o.live.Object, path...) {
			want, wanted := mapAt(manifest.Object, path...)[key]
			if (!wanted || want == "" && value != "") && at.field(key).ownedBy(applier) && !at.field(key).foreign() {
				_ = unstructured.SetNestedField(dropped, value, append(path, key)...)
			}
		}
	}
	return wrap(dropped)
}

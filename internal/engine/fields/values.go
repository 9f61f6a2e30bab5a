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

func keysIn(u *unstructured.Unstructured) []Key {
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

// isOwn reports whether a key's live value is one that the install wrote.
func (o Owners) isOwn(key Key) bool {
	return o.priorHas(key, key.in(o.live)) || o.installOwns(key.path())
}

// ForeignValues returns the keys of a ConfigMap or a Secret whose values others wrote.
func (o Owners) ForeignValues() []Key {
	// A service account's token is issued again.
	if !hasValues(o.live) || o.live.Object["type"] == "kubernetes.io/service-account-token" {
		return nil
	}
	return slices.DeleteFunc(keysIn(o.live), func(key Key) bool { return key.in(o.live) == "" || o.isOwn(key) })
}

// values leaves a filled placeholder alone, and under the policy any edit that the source has not overtaken.
func (y *yielder) values() {
	for _, key := range keysIn(y.Manifest) {
		want, have := key.in(y.Manifest), key.in(y.live)
		if _, isText := want.(string); !isText && want != nil || want == have || y.isOwn(key) {
			continue
		}
		placeholder := want == nil || want == ""
		kept := y.policy.KeepsEdits && (y.priorHas(key, want) || len(y.Priors) == 0 && have != nil)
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
}

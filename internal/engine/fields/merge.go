package fields

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Merged is a live object with a new manifest in place of the install's earlier ones.
type Merged struct {
	// Object has metadata of its own, and shares the rest with the live object and the manifest.
	Object *unstructured.Unstructured
	// NeedsPatch means that an apply alone would give something else.
	NeedsPatch bool
	// Retyped means that a value becomes one of another type.
	Retyped bool
	// Removed is the fields that have left the manifest, and go.
	Removed []string
	// Along is those of them in which others have set something too.
	Along []string
	// Kept is those that have left it and stay, because someone has changed their values.
	Kept []string
}

// Merge sets what a manifest sets, removes what has left it, and leaves all else.
func (o Owners) Merge(manifest *unstructured.Unstructured, policy Policy) Merged {
	return o.merge(manifest, policy, &merger{})
}

// Carry is Merge for an object that is created again: it has what others set, and nothing that the server did.
func (o Owners) Carry(manifest *unstructured.Unstructured, policy Policy) *unstructured.Unstructured {
	carried := o.merge(manifest, policy, &merger{carrying: true}).Object.DeepCopy()
	delete(carried.Object, "status")
	maps.DeleteFunc(mapAt(carried.Object, "metadata"), func(key string, _ any) bool {
		return !slices.Contains([]string{"name", "namespace", "labels", "annotations", "ownerReferences"}, key)
	})
	if carried.GetKind() == "Service" {
		// A restoring tool owns the address too, which may be the very thing that cannot change.
		maps.DeleteFunc(mapAt(carried.Object, "spec"), func(key string, _ any) bool {
			return (key == "clusterIP" || key == "clusterIPs") && mapAt(manifest.Object, "spec")[key] == nil
		})
	}
	return carried
}

func (o Owners) merge(manifest *unstructured.Unstructured, policy Policy, m *merger) Merged {
	whole := o.yield(manifest, policy, true)
	m.NeedsPatch = whole.regrown
	m.Object = wrap(m.value(o.live.Object, whole.Manifest.Object, o.root()))
	m.Object.Object["metadata"] = runtime.DeepCopyJSONValue(m.Object.Object["metadata"])
	if o.DropsConversion(manifest) {
		// What an injector has set goes with the webhook, which the server would otherwise refuse to drop.
		spec := maps.Clone(mapAt(m.Object.Object, "spec"))
		spec["conversion"] = map[string]any{"strategy": "None"}
		m.Object.Object["spec"], m.NeedsPatch = spec, true
	}
	m.NeedsPatch = m.NeedsPatch || o.Foreign && slices.ContainsFunc(o.entries, o.isApplier)
	slices.Sort(m.Removed)
	slices.Sort(m.Kept)
	return m.Merged
}

type merger struct {
	Merged
	carrying bool
}

func (m *merger) value(live, want any, at cursor) any {
	if want == nil {
		return m.unwanted(live, at)
	}
	switch live := live.(type) {
	case map[string]any:
		if want, isMap := want.(map[string]any); isMap && !at.atomic() {
			merged := m.fields(live, want, at)
			// An apply that empties a map or a list stores null.
			m.NeedsPatch = m.NeedsPatch || len(merged) == 0 && len(live) > 0
			return merged
		}
	case []any:
		want, isList := want.([]any)
		if keys, granular := at.keys(live); isList && granular {
			merged := m.items(live, want, keys, at)
			m.NeedsPatch = m.NeedsPatch || len(merged) == 0 && len(live) > 0
			return merged
		}
	}
	m.Retyped = m.Retyped || live != nil && reflect.TypeOf(live) != reflect.TypeOf(want)
	return want
}

// aliases is fields that the server fills from each other, so that one would undo a change to the other.
var aliases = map[string]string{"serviceAccountName": "serviceAccount", "serviceAccount": "serviceAccountName"}

func (m *merger) fields(live, want map[string]any, at cursor) map[string]any {
	merged := make(map[string]any, len(live))
	for _, key := range keysOf(live, want) {
		was, present := live[key]
		if value := m.value(was, want[key], at.field(key)); value != nil || present && was == nil {
			merged[key] = value
		}
	}
	if emptiesReference(want, merged) {
		delete(merged, "valueFrom")
		m.NeedsPatch = true
	}
	for field, alias := range aliases {
		was, _ := live[field].(string)
		if was != "" && live["containers"] != nil && merged[field] != was && want[alias] == nil && merged[alias] == was {
			delete(merged, alias)
			// The server itself makes the old name follow a new one that is given.
			name, _ := want["serviceAccountName"].(string)
			m.NeedsPatch = m.NeedsPatch || name == ""
		}
	}
	// The server derives a NetworkPolicy's types from its rules only once. Stale ones would deny, or allow, all egress.
	if had, has := hasItems(live["egress"]), hasItems(merged["egress"]); had != has && live["policyTypes"] != nil && want["policyTypes"] == nil {
		delete(merged, "policyTypes")
		m.NeedsPatch = true
	}
	return merged
}

func hasItems(value any) bool {
	list, _ := value.([]any)
	return len(list) > 0
}

// items gives the manifest's elements in its order, and each of the others after the one that it followed.
func (m *merger) items(live, want []any, keys listKeys, at cursor) []any {
	if reflect.DeepEqual(live, want) {
		return live
	}
	wanted, followers, last := slices.Clone(want), map[int][]any{}, -1
	for i, item := range live {
		if keys.find(live[i+1:], item) >= 0 && at.item(keys, item, i).wasSet() {
			// An earlier installer wrote it twice. The last one counts, and stands for both.
			m.NeedsPatch = true
		} else if j := keys.find(want, item); j >= 0 {
			wanted[j], last = m.value(item, want[j], at.item(keys, item, i)), j
		} else if m.stays(item, at.item(keys, item, i)) {
			followers[last] = append(followers[last], item)
		}
	}
	merged := append([]any{}, followers[-1]...)
	for j, item := range wanted {
		merged = append(append(merged, item), followers[j]...)
	}
	return merged
}

// stays decides on an element that the manifest lacks. A container goes like an object, whatever others set on it.
func (m *merger) stays(item any, at cursor) bool {
	switch {
	case !at.wasSet():
		return !m.carrying || at.foreign()
	case len(at.priors) > 0 && !at.asPrior(item) && at.foreign() && !isContainer(item):
		m.Kept, m.NeedsPatch = append(m.Kept, at.path), m.NeedsPatch || at.ownedBy(applier)
		return true
	case at.ownedBy(applier) && at.ownedBy(other) && !slices.ContainsFunc(at.priors, func(prior any) bool { return reflect.DeepEqual(prior, item) }):
		m.Along = append(m.Along, at.path)
	}
	m.remove(at)
	return false
}

// unwanted returns what remains of a value that the manifest lacks.
func (m *merger) unwanted(live any, at cursor) any {
	if live == nil || !at.wasSet() && !m.carrying {
		return live
	}
	switch live := live.(type) {
	case map[string]any:
		if len(live) > 0 && !at.atomic() {
			return m.remainder(live, at)
		}
	case []any:
		if keys, granular := at.keys(live); granular {
			if rest := m.items(live, nil, keys, at); len(rest) > 0 {
				m.NeedsPatch = m.NeedsPatch || at.ownedBy(applier)
				return rest
			}
			return nil
		}
	}
	switch {
	case at.asPrior(live) && !at.grown(live) || at.wasSet() && !at.foreign():
		if m.remove(at); at.extended(live) {
			m.Along = append(m.Along, at.path)
		}
		return nil
	case at.wasSet():
		m.Kept = append(m.Kept, at.path)
	case !at.foreign():
		return nil
	}
	return live
}

// grown reports whether someone has added a key to a map of texts that is owned whole, such as a node selector.
func (at cursor) grown(live any) bool {
	object, _ := live.(map[string]any)
	return object["fieldPath"] == nil && at.foreign() && !slices.ContainsFunc(at.priors, func(prior any) bool {
		earlier, _ := prior.(map[string]any)
		return len(earlier) >= len(object)
	})
}

// remainder returns what others have set in a map that has left the manifest. Defaults alone do not keep it.
func (m *merger) remainder(live map[string]any, at cursor) any {
	rest := m.fields(live, nil, at)
	for key := range rest {
		if at.field(key).foreign() {
			// Where no schema names the map, an apply would drop it whole.
			m.NeedsPatch = m.NeedsPatch || at.ownedBy(applier)
			return rest
		}
	}
	m.NeedsPatch = m.NeedsPatch || at.ownedBy(other, inherited, neutral)
	return nil
}

func (m *merger) remove(at cursor) {
	m.Removed = append(m.Removed, at.path)
	m.NeedsPatch = m.NeedsPatch || !at.ownedBy(applier) || at.ownedBy(other, inherited, neutral)
}

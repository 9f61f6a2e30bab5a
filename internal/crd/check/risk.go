package check

import (
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/crd/versions"
)

// Path leads from the root of a schema to a node. Each step is a property's name, or one of the constants.
type Path []string

// The steps of a Path that are not properties.
const (
	Items  = "[*]"
	Values = ".*"
	// Unknown ends a path, and stands for the fields under it that the schema keeps and does not list.
	Unknown = ".**"
)

func (p Path) to(step string) Path { return append(slices.Clip(p), step) }

// Node returns the path without a last step of Unknown.
func (p Path) Node() Path {
	if len(p) > 0 && p[len(p)-1] == Unknown {
		return p[:len(p)-1]
	}
	return p
}

// overlaps reports whether one path leads through the other.
func (p Path) overlaps(other Path) bool {
	p, other = p.Node(), other.Node()
	n := min(len(p), len(other))
	return slices.Equal(p[:n], other[:n])
}

// AtRisk returns, for each served version of live, the nodes in which a client
// can now write a value that next would drop. It is empty for a change that removes nothing.
func AtRisk(live, next *versions.CRD) map[string][]Path {
	risks := map[string][]Path{}
	for _, t := range trialsOf(live, next) {
		dropped := t.dropped(live, t.from, next)
		if len(dropped) == 0 || t.exposes {
			continue
		}
		// A value may reach storage through any version that has its field.
		for _, version := range versions.Served(live) {
			for _, path := range t.dropped(live, version, next) {
				known := slices.ContainsFunc(risks[version], func(p Path) bool { return slices.Equal(p, path) })
				if !known && slices.ContainsFunc(dropped, path.overlaps) {
					risks[version] = append(risks[version], path)
				}
			}
		}
	}
	return risks
}

// dropped returns the nodes of a live version whose values may not survive the trial.
func (t trial) dropped(live *versions.CRD, version string, next *versions.CRD) []Path {
	if next.Spec.PreserveUnknownFields {
		return nil
	}
	from := schemaOf(live, version)
	if live.Spec.PreserveUnknownFields {
		from = anything()
	}
	if t.to == "" {
		return pruned(from, &props{Type: "object"}, nil)
	}
	paths := pruned(from, schemaOf(next, t.to), nil)
	if t.unserves {
		for _, other := range versions.Served(next) {
			alsoPruned := pruned(from, schemaOf(next, other), nil)
			paths = slices.DeleteFunc(paths, func(p Path) bool { return !slices.ContainsFunc(alsoPruned, p.overlaps) })
		}
	}
	return paths
}

func anything() *props { return &props{XPreserveUnknownFields: new(true)} }

func keepsAnyKey(p *props) bool { return keepsUnknown(p) || p.AdditionalProperties != nil }

// isImplicit reports whether the server keeps a property whatever the schema says.
func isImplicit(p *props, at Path, name string) bool {
	return (len(at) == 0 || p.XEmbeddedResource) && (name == "apiVersion" || name == "kind" || name == "metadata")
}

// pruned returns the nodes in which old keeps something that next does not.
func pruned(old, next *props, at Path) []Path {
	var found []Path
	if keepsAnyKey(old) && valuesOf(old) == nil {
		if len(at) > 0 && prunesUnknown(old, next, at) {
			return []Path{at.to(Unknown)}
		}
		for _, name := range slices.Sorted(maps.Keys(next.Properties)) {
			now := next.Properties[name]
			if _, declared := old.Properties[name]; !declared && !isImplicit(next, at, name) && len(pruned(anything(), &now, at.to(name))) > 0 {
				found = append(found, at.to(name).to(Unknown))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(old.Properties)) {
		was := old.Properties[name]
		switch now, declared := next.Properties[name]; {
		case isImplicit(next, at, name):
		case declared:
			found = append(found, pruned(&was, &now, at.to(name))...)
		case valuesOf(next) != nil:
			found = append(found, pruned(&was, valuesOf(next), at.to(name))...)
		case !keepsAnyKey(next):
			found = append(found, at.to(name))
		}
	}
	switch {
	case valuesOf(old) == nil:
	case valuesOf(next) != nil:
		found = append(found, pruned(valuesOf(old), valuesOf(next), at.to(Values))...)
	case !keepsAnyKey(next):
		found = append(found, at.to(Values))
	}
	switch {
	case itemsOf(old) == nil:
	case itemsOf(next) != nil:
		found = append(found, pruned(itemsOf(old), itemsOf(next), at.to(Items))...)
	case !keepsUnknown(next):
		found = append(found, pruned(itemsOf(old), &props{Type: "object"}, at.to(Items))...)
	}
	return found
}

// prunesUnknown reports whether next drops any of the undeclared content that old keeps.
func prunesUnknown(old, next *props, at Path) bool {
	switch {
	case valuesOf(next) != nil:
		return len(pruned(anything(), valuesOf(next), at)) > 0
	case itemsOf(next) != nil:
		return itemsOf(old) == nil && len(pruned(anything(), itemsOf(next), at)) > 0
	default:
		return next.Type == "object" && !keepsAnyKey(next)
	}
}

// Package fence closes the gap between the last check of a CRD's objects and the
// write that relies on it. For that moment the CRD's own schema refuses what the
// write would destroy: a value in a field that is being removed, or a new object.
//
// Where it can be, a fence is an enum: that has no cost budget to exceed, and
// ratcheting lets a value that is already there be written again. A fence lives
// wholly in spec.versions, which any apply replaces, and it can be recognised and
// lifted by a run that did not raise it.
package fence

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/versions"
)

type (
	props  = apiextensionsv1.JSONSchemaProps
	column = apiextensionsv1.CustomResourceColumnDefinition
)

// A later davit must recognise these texts, so they never change.
const (
	// onlyValue is the member of a fence's enum, which a refused client sees.
	onlyValue = `"none, while davit changes or deletes this CRD"`
	// columnMark starts the description of a printer column that tells one fence from another.
	columnMark = "davit has fenced this CRD at generation "
	// addedMark starts the description of a node that a fence had to declare. It
	// ends with the number of nodes, from that one upwards, that were added.
	addedMark = "Nodes added by davit's fence: "
)

// Fence is the nodes that may not be set, by version.
type Fence map[string][]check.Path

// Around returns the fence for a change. It is empty if the change removes nothing.
func Around(live, next *versions.CRD) Fence { return check.AtRisk(live, next) }

// AgainstNewObjects returns the fence for a deletion. A name never changes, so it binds only a create.
func AgainstNewObjects(crd *versions.CRD) Fence {
	f := Fence{}
	for _, version := range versions.Served(crd) {
		f[version] = []check.Path{{"metadata", "name"}}
	}
	return f
}

// On returns the CRD with this fence, and no other.
func (f Fence) On(crd *versions.CRD) *versions.CRD {
	return f.marked(crd, markAt(crd))
}

func markAt(crd *versions.CRD) string { return columnMark + strconv.FormatInt(crd.Generation, 10) }

func (f Fence) marked(crd *versions.CRD, mark string) *versions.CRD {
	out := Without(crd).DeepCopy()
	for i := range out.Spec.Versions {
		v := &out.Spec.Versions[i]
		for _, path := range f[v.Name] {
			added := 0
			if v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
				v.Schema, added = &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &props{Type: "object", XPreserveUnknownFields: new(true)}}, 1
			}
			if root, node := v.Schema.OpenAPIV3Schema, path.Node(); len(node) == len(path) || !freeze(root, node, added) {
				forbid(root, node, 0, nil, added)
			}
		}
		if len(f[v.Name]) > 0 {
			addMark(v, mark)
		}
	}
	return out
}

func addMark(v *versions.Version, mark string) {
	// With no columns the server shows the age, so kubectl get looks the same either way.
	c := column{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp", Description: mark}
	if len(v.AdditionalPrinterColumns) > 0 {
		c.Name, c.Priority = "Fenced", 1
	}
	// The server prints no column after one whose path it cannot parse, and published CRDs have such.
	v.AdditionalPrinterColumns = append([]column{c}, v.AdditionalPrinterColumns...)
}

// forbid fences the node at the end of a path, of which p is at the given depth.
// The server refuses a CRD whose defaults break its schema, so those stay allowed.
func forbid(p *props, path check.Path, depth int, defaults []any, added int) {
	var own any
	if p.Default != nil && json.Unmarshal(p.Default.Raw, &own) == nil {
		defaults = append(defaults, check.ValuesAt(own, path[depth:])...)
	}
	if depth == len(path) {
		if added > 0 {
			p.Description = addedMark + strconv.Itoa(added)
		}
		p.AllOf = append(p.AllOf, props{Enum: enumOf(defaults)})
		return
	}
	switch step := path[depth]; {
	case step == check.Items && p.Items != nil:
		forbid(p.Items.Schema, path, depth+1, defaults, 0)
	case step == check.Values && p.AdditionalProperties != nil:
		forbid(p.AdditionalProperties.Schema, path, depth+1, defaults, 0)
	default:
		child, declared := p.Properties[step]
		if !declared {
			child, added = declaration(path[:depth+1]), added+1
		}
		forbid(&child, path, depth+1, defaults, added)
		if p.Properties == nil {
			p.Properties = map[string]props{}
		}
		p.Properties[step] = child
	}
}

// declaration returns a node that keeps all that its parent kept there without it.
func declaration(path check.Path) props {
	switch path.String() {
	case ".metadata":
		return props{Type: "object"}
	case ".metadata.name":
		return props{Type: "string"}
	default:
		return props{XPreserveUnknownFields: new(true), Nullable: true}
	}
}

func enumOf(defaults []any) []apiextensionsv1.JSON {
	var texts []string
	for _, value := range defaults {
		// It was decoded from JSON, so it encodes.
		text, _ := json.Marshal(value)
		texts = append(texts, string(text))
	}
	slices.Sort(texts)
	enum := []apiextensionsv1.JSON{{Raw: []byte(onlyValue)}}
	for _, text := range slices.Compact(texts) {
		enum = append(enum, apiextensionsv1.JSON{Raw: []byte(text)})
	}
	return enum
}

// IsMark reports whether a printer column with this description is a fence's.
func IsMark(description string) bool { return strings.HasPrefix(description, columnMark) }

func isMarked(c column) bool { return IsMark(c.Description) }

// markOf returns what tells a CRD's fence from any other, or "" if it has none.
func markOf(crd *versions.CRD) string {
	for _, v := range crd.Spec.Versions {
		if at := slices.IndexFunc(v.AdditionalPrinterColumns, isMarked); at >= 0 {
			return v.AdditionalPrinterColumns[at].Description
		}
	}
	return ""
}

// IsUp reports whether a CRD has a fence.
func IsUp(crd *versions.CRD) bool { return markOf(crd) != "" }

// Without returns the CRD as it was before any fence. With none, that is crd itself.
func Without(crd *versions.CRD) *versions.CRD {
	if !IsUp(crd) {
		return crd
	}
	out := crd.DeepCopy()
	for i := range out.Spec.Versions {
		v := &out.Spec.Versions[i]
		if v.AdditionalPrinterColumns = slices.DeleteFunc(v.AdditionalPrinterColumns, isMarked); len(v.AdditionalPrinterColumns) == 0 {
			v.AdditionalPrinterColumns = nil
		}
		if v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
			continue
		}
		if thaw(v.Schema.OpenAPIV3Schema); allow(v.Schema.OpenAPIV3Schema) > 0 {
			v.Schema = nil
		}
	}
	return out
}

// allow undoes forbid, and returns how many nodes, from p upwards, must be removed.
func allow(p *props) (added int) {
	if p == nil {
		return 0
	}
	if count, ok := strings.CutPrefix(p.Description, addedMark); ok {
		added, _ = strconv.Atoi(count)
	}
	if p.AllOf = slices.DeleteFunc(p.AllOf, func(rule props) bool { return len(rule.Enum) > 0 && string(rule.Enum[0].Raw) == onlyValue }); len(p.AllOf) == 0 {
		p.AllOf = nil
	}
	for _, name := range slices.Collect(maps.Keys(p.Properties)) {
		child := p.Properties[name]
		n := allow(&child)
		if p.Properties[name], added = child, max(added, n-1); n > 0 {
			delete(p.Properties, name)
		}
	}
	if len(p.Properties) == 0 {
		p.Properties = nil
	}
	if p.Items != nil {
		allow(p.Items.Schema)
	}
	if p.AdditionalProperties != nil {
		allow(p.AdditionalProperties.Schema)
	}
	return added
}

package fence

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiserver/pkg/cel"

	"github.com/davit-k8s/davit/internal/crd/check"
)

// frozenMessage is what a refused client sees, and how a rule is known to be a fence's.
const frozenMessage = "cannot be set or changed while davit changes or deletes this CRD"

// freeze fences unknown fields, which no enum can name and ratcheting cannot
// compare. CEL rules keep the node around them as it is. It reports false if
// CEL can see no node on the path.
//
// The rules are at the root and enter no list or map, so they run once, are cheap,
// and are not applied to any default.
func freeze(root *props, path check.Path, added int) bool {
	if _, declared := root.Properties[path[0]]; !declared && path[0] != check.Values {
		if root.Properties == nil {
			root.Properties = map[string]props{}
		}
		root.Properties[path[0]] = props{Type: "object", XPreserveUnknownFields: new(true), Description: addedMark + strconv.Itoa(added+1)}
	}
	var selector string
	var isSet, wasSet []string
	node := *root
	for _, step := range path {
		child, declared := node.Properties[step]
		name, valid := cel.Escape(step)
		if !declared || !valid || !hasType(&child) {
			break
		}
		node, selector = child, selector+"."+name
		isSet, wasSet = append(isSet, "has(self"+selector+")"), append(wasSet, "has(oldSelf"+selector+")")
	}
	if selector == "" {
		return false
	}
	unset := "!(" + strings.Join(isSet, " && ") + ")"
	// One rule cannot do for both a create and an update: an optional oldSelf does not compare unknown fields.
	for _, rule := range []apiextensionsv1.ValidationRule{
		{Rule: unset + " || oldSelf.hasValue()", OptionalOldSelf: new(true)},
		{Rule: fmt.Sprintf("%s || %s && self%s == oldSelf%[3]s", unset, strings.Join(wasSet, " && "), selector)},
	} {
		if !slices.ContainsFunc(root.XValidations, func(r apiextensionsv1.ValidationRule) bool { return r.Rule == rule.Rule }) {
			rule.Message = selector + " " + frozenMessage
			root.XValidations = append(root.XValidations, rule)
		}
	}
	return true
}

// hasType reports whether CEL can see a node.
func hasType(p *props) bool {
	switch {
	case p.Items != nil && p.Items.Schema != nil:
		return hasType(p.Items.Schema)
	case p.AdditionalProperties != nil && p.AdditionalProperties.Schema != nil:
		return hasType(p.AdditionalProperties.Schema)
	default:
		return p.Type != ""
	}
}

// thaw undoes the rules of freeze.
func thaw(root *props) {
	isFence := func(r apiextensionsv1.ValidationRule) bool { return strings.HasSuffix(r.Message, frozenMessage) }
	if root.XValidations = slices.DeleteFunc(root.XValidations, isFence); len(root.XValidations) == 0 {
		root.XValidations = nil
	}
}

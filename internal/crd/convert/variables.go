package convert

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/finding"
)

// variable matches what Flux or envsubst fills in before a manifest is applied.
var variable = regexp.MustCompile(`\$\{[A-Za-z_][^}]*\}`)

// checkVariables refuses a document in which a rule has computed a value from a variable's name, in place of the value that it will have.
func (d *document) checkVariables(value, converted any, at rules.Path) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			d.checkVariables(value[key], converted, at.To(key))
		}
	case []any:
		for i, item := range value {
			d.checkVariables(item, converted, at.To(i))
		}
	case string:
		name := variable.FindString(value)
		if name == "" || strings.Contains(fmt.Sprint(converted), name) {
			return
		}
		_, replaced := at.In(converted)
		inList := slices.ContainsFunc(at, isIndex)
		// An item of a list may only have made way for the next.
		if replaced && !inList || slices.ContainsFunc(d.moves, func(m rules.Move) bool { return at.Within(m.From) }) {
			d.findings = append(d.findings, computesVariable(d.file.Name, at).At(d.file.Name, d.lineOf(at)))
		}
	}
}

func computesVariable(object string, at rules.Path) finding.Finding {
	return Refused.On(object, "a rule computes %s, whose value is a variable that is filled in later", at).WithFix("Convert this document by hand.")
}

// placeholder matches a value that Flux, Helm, envsubst or their like fills in whole.
var placeholder = regexp.MustCompile(`^(?:\$\{[^}]*\}|\$\(.*\)|\$\w+|\{\{.*\}\}|<.*>)$`)

// variableRead returns the path of a placeholder that a rule's condition asks about, or that stands for what the rules take values from. It may be nil.
func variableRead(object map[string]any, conversion *rules.Conversion) rules.Path {
	if !conversion.HasRules() {
		return nil
	}
	read := conversion.Conditions()
	for _, source := range conversion.Sources() {
		for depth := 1; depth < len(source); depth++ {
			read = append(read, source[:depth])
		}
	}
	for _, path := range read {
		for _, at := range path.Matches(object) {
			if text := textAt(object, at...); text != "" && placeholder.MatchString(text) {
				return at
			}
		}
	}
	return nil
}

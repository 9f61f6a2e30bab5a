package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/suggest"
)

// withRule adds to a dropped value's remedy the rule that would carry it over.
func (j *Judge) withRule(f finding.Finding, h harm) finding.Finding {
	if versions.ConvertingFrom(j.live) != "" {
		return f.Or("Or give the file of %s a rule that moves or drops it.", remedy.Rules)
	}
	if isCompulsory(fieldsOf(schemaOf(j.live, h.from)), h.path) {
		f = f.WithFix("The live CRD requires the field or gives it a default. First apply one that does neither, and then move or clear the value.").
			Or("Or accept the loss with %s %s.", h.code.Allow(j.next.Name), remedy.Backup.Is("FILE"))
	}
	if draft := Draft(j.live, h.from, j.next, h.to, h.path); draft != "" {
		return f.Or("If the field was renamed, add %s %s, with this in RULES: %s", remedy.Rules.Is("RULES"), remedy.Backup.Is("FILE"), draft)
	}
	return f
}

// isCompulsory reports whether a field cannot be cleared.
func isCompulsory(fields map[string]*props, path string) bool {
	parent, name := splitName(path)
	return fields[path] != nil && fields[path].Default != nil || fields[parent] != nil && slices.Contains(fields[parent].Required, name)
}

// Draft returns a rules file, on one line, that moves a field of one version to its likely new name in another. It is empty if there is none.
func Draft(old *versions.CRD, from string, next *versions.CRD, to, path string) string {
	var was map[string]*props
	if versions.Find(old, from) != nil {
		was = fieldsOf(schemaOf(old, from))
	}
	renamed := likelyName(was, fieldsOf(schemaOf(next, to)), path)
	if renamed == "" {
		return ""
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, spec: {kinds: [{group: %s, kind: %s, from: [%s], to: %s, rules: [{move: %q, to: %q}]}]}}",
		rules.APIVersion, rules.Kind, next.Spec.Group, next.Spec.Names.Kind, from, to, path, renamed)
}

// fieldsOf returns every node of a schema, by its path as findings print it.
func fieldsOf(root *props) map[string]*props {
	fields := map[string]*props{}
	var walk func(node *props, at Path)
	walk = func(node *props, at Path) {
		if node == nil {
			return
		}
		fields[at.String()] = node
		for name, child := range node.Properties {
			walk(&child, at.to(name))
		}
		walk(itemsOf(node), at.to(Items))
		walk(valuesOf(node), at.to(Values))
	}
	walk(root, nil)
	return fields
}

func splitName(path string) (parent, name string) {
	at := max(strings.LastIndex(path, "."), 0)
	return path[:at], strings.TrimPrefix(path[at:], ".")
}

// listsOf returns the part of a path that a move must stay within.
func listsOf(path string) string {
	return path[:max(strings.LastIndex(path, "*")+1, strings.Index(path[min(1, len(path)):], ".")+1)]
}

// likelyName returns the one field that has the best claim to a lost one's values, or "". was is nil if the old schema is not known.
func likelyName(was, now map[string]*props, lost string) string {
	best, bestRank := "", 0
	for _, path := range slices.Sorted(maps.Keys(now)) {
		if strings.HasSuffix(path, "]") || strings.HasSuffix(path, "*") || listsOf(path) != listsOf(lost) {
			continue
		}
		switch rank, spelt := claim(was, now, lost, path); {
		case rank > bestRank:
			best, bestRank = spelt, rank
		case rank == bestRank:
			best = ""
		}
	}
	return best
}

// claim ranks a field as the new name of a lost one, and returns its path as a rule must give it.
func claim(was, now map[string]*props, lost, path string) (int, string) {
	old, candidate, spelt := was[lost], now[path], path
	parent, name := splitName(lost)
	newParent, newName := splitName(path)
	if item := itemsOf(candidate); item != nil && (old == nil || old.Type != "array") {
		candidate, spelt = item, path+"[0]"
	}
	if old != nil && (old.Type != candidate.Type || itemsOf(old) != nil && itemsOf(candidate) != nil && itemsOf(old).Type != itemsOf(candidate).Type) {
		return 0, ""
	}
	a, b := strings.ToLower(name), strings.ToLower(newName)
	isNew, beside := was != nil && was[path] == nil, parent == newParent
	switch {
	case beside && (b == a+"s" || a == b):
		return 4, spelt
	case isNew && a == b:
		return 3, spelt
	case isNew && (old != nil && old.Description != "" && old.Description == candidate.Description ||
		beside && (strings.Contains(b, a) || strings.Contains(a, b) || suggest.Nearest(a, []string{b}) != "")):
		return 2, spelt
	case isNew && beside && spelt == path:
		return 1, spelt
	}
	return 0, ""
}

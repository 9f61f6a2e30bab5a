package chart

import (
	"slices"
	"strconv"
	"strings"
	"text/template/parse"
)

// These go around a loop's call of a helper that generates values. They note the item that the loop is at, which the helper may not be given.
const (
	callerFunc = "davitCaller"
	returnFunc = "davitReturn"
)

// topLevel names the part of a template that is in no definition.
const topLevel = "\x00"

// parseTemplate returns a template's definitions and its top level. It returns none if there is a mistake, which Helm reports.
func parseTemplate(text string) map[string]*parse.Tree {
	tree, trees := parse.New(topLevel), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, "", "", trees); err != nil {
		return nil
	}
	return trees
}

// helpers is the names of the definitions that generate a new value each time that they are called.
type helpers []string

// generatingHelpers finds them among some templates. One that uses set is left out, since it may keep one value for all its callers.
func generatingHelpers(templates []string) (found helpers) {
	parsed := map[string]map[string]*parse.Tree{}
	for before := -1; len(found) > before; {
		before = len(found)
		for _, text := range templates {
			if _, done := parsed[text]; !done && (found.mentionedIn(text) || mentionsRandomFunc(codeOf(text))) {
				parsed[text] = parseTemplate(text)
			}
			for name, tree := range parsed[text] {
				if name != topLevel && !slices.Contains(found, name) && identifierIn(tree.Root, "set") == nil &&
					(identifierIn(tree.Root, textFuncs...) != nil || found.calledIn(tree.Root)) {
					found = append(found, name)
				}
			}
		}
	}
	return found
}

func (h helpers) mentionedIn(text string) bool {
	return slices.ContainsFunc(h, func(name string) bool { return strings.Contains(text, strconv.Quote(name)) })
}

func (h helpers) calledIn(root parse.Node) (called bool) {
	walk(root, position{}, func(node parse.Node, _ position) {
		switch node := node.(type) {
		case *parse.TemplateNode:
			called = called || slices.Contains(h, node.Name)
		case *parse.StringNode:
			called = called || slices.Contains(h, node.Text)
		}
	})
	return called
}

// noteCaller returns the edits that put callerFunc and returnFunc around an action in a loop, if it calls a helper.
func (h helpers) noteCaller(text string, node parse.Node, at position) []edit {
	start := int(node.Position())
	switch node.(type) {
	case *parse.ActionNode:
	case *parse.TemplateNode:
		before, isCall := strings.CutSuffix(strings.TrimRight(text[:start], " \t\r\n"), "template")
		if start = len(before); !isCall {
			return nil
		}
	default:
		return nil
	}
	if at.loop == nil || !h.calledIn(node) {
		return nil
	}
	end := start
	for !strings.HasPrefix(text[end:], "}}") && !strings.HasPrefix(text[end:], "-}}") {
		end += max(quotedLength(text[end:]), 1)
	}
	return []edit{
		{start: start, end: start, text: position{loop: at.loop}.withContext(callerFunc) + " }}{{ "},
		{start: end, end: end, text: " }}{{ " + returnFunc + " "},
	}
}

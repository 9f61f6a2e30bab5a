package chart

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"
)

// callerFunc goes before a call of a helper that draws. It notes the item that the caller's loop is at, which the helper may not be given.
const callerFunc = "davitCaller"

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

// helpers is the names of the definitions that draw a new value each time that they are called.
type helpers []string

// drawingHelpers finds them among some templates. One that uses set is left out, since it may keep one value for all its callers.
func drawingHelpers(templates []string) (found helpers) {
	parsed := map[string]map[string]*parse.Tree{}
	for before := -1; len(found) > before; {
		before = len(found)
		for _, text := range templates {
			if _, done := parsed[text]; !done && (found.mentionedIn(text) || mentionsDraw(codeOf(text))) {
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

// noteCaller returns the edit that puts callerFunc before an action. A definition's own calls outside a loop keep the item of its caller.
func (h helpers) noteCaller(text string, node parse.Node, at position, inDefinition bool) (edit, bool) {
	start := int(node.Position())
	switch node.(type) {
	case *parse.ActionNode:
	case *parse.TemplateNode:
		start = max(strings.LastIndex(text[:start], "template"), strings.LastIndex(text[:start], "block"))
	default:
		return edit{}, false
	}
	if inDefinition && at.loop == nil || !h.calledIn(node) {
		return edit{}, false
	}
	call := callerFunc + " nil nil"
	if at.loop != nil {
		call = position{loop: at.loop}.withContext(callerFunc)
	}
	return edit{start: start, end: start, text: fmt.Sprintf("%s }}{{ ", call)}, true
}

package chart

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/template/parse"

	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/chart/v2"
)

// Helm's engine tells a function nothing of where it is called from. So each
// template is rewritten, without moving a line or changing its output, to say so.
const (
	enterFunc = "davitEnter"
	leaveFunc = "davitLeave"
)

// site is where a template calls a random function.
type site struct {
	// label is the YAML key or the variable that starts its line.
	function, label      string
	inLoop, inDefinition bool
	// inHelper means that its definition is among the outline's helpers.
	inHelper bool
	// hashed means that its action goes on to take a checksum.
	hashed bool
	// position is its template and its offset there.
	position string
	// bound is the position of the len that its loop counts up to, if there is one.
	bound string
}

// outline is what instrumenting learnt of a chart.
type outline struct {
	// sites maps the name that each call was given to what it stands for.
	sites map[string]site
	// printing is the lines that include a template by its path, and do not hash it.
	printing map[string]bool
	// texts is each template as it was written.
	texts   map[string][]byte
	helpers helpers
}

func instrument(chart *helm.Chart) outline {
	o := outline{sites: map[string]site{}, printing: map[string]bool{}, texts: map[string][]byte{}}
	o.helpers = generatingHelpers(definingTemplates(chart))
	o.add(chart)
	return o
}

// definingTemplates returns the templates of a chart and its subcharts that may have definitions.
func definingTemplates(chart *helm.Chart) (texts []string) {
	for _, file := range chart.Templates {
		if bytes.Contains(file.Data, []byte("define")) {
			texts = append(texts, string(file.Data))
		}
	}
	for _, sub := range chart.Dependencies() {
		texts = append(texts, definingTemplates(sub)...)
	}
	return texts
}

func (o outline) add(chart *helm.Chart) {
	templates := make([]*common.File, len(chart.Templates))
	for i, file := range chart.Templates {
		name := path.Join(chart.ChartFullPath(), file.Name)
		partial := strings.HasPrefix(path.Base(name), "_")
		text := o.renameCalls(name, string(file.Data))
		o.noteIncludes(text)
		o.texts[name] = file.Data
		if !partial {
			text = fmt.Sprintf("{{%s %q}}%s{{%s}}", enterFunc, name, text, leaveFunc)
		}
		templates[i] = &common.File{Name: file.Name, Data: []byte(text)}
	}
	chart.Templates = templates
	for _, sub := range chart.Dependencies() {
		o.add(sub)
	}
}

func (o outline) noteIncludes(text string) {
	if !strings.Contains(text, "BasePath") && !strings.Contains(text, "/templates/") {
		return
	}
	for line := range strings.Lines(text) {
		if (strings.Contains(line, "BasePath") || strings.Contains(line, "/templates/")) && !strings.Contains(line, "sum") {
			o.printing[line] = true
		}
	}
}

// prints reports whether some template may use another's output for more than a checksum.
func (o outline) prints(file string) bool {
	for line := range o.printing {
		if strings.Contains(line, path.Base(file)) {
			return true
		}
	}
	return false
}

var labelPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\w.$/-]+"?\s*:`) })

// edit replaces a part of a template.
type edit struct {
	start, end int
	text       string
}

func renaming(call *parse.IdentifierNode, to string) edit {
	return edit{start: int(call.Pos), end: int(call.Pos) + len(call.Ident), text: to}
}

func mentionsRandomFunc(code string) bool {
	return slices.ContainsFunc(randomFuncs, func(function string) bool { return strings.Contains(code, function) })
}

func (o outline) renameCalls(file, text string) string {
	code := codeOf(text)
	if !mentionsRandomFunc(code) && !o.helpers.mentionedIn(text) && (!strings.Contains(code, "fromYaml") || !strings.Contains(code, "toYaml")) {
		return text
	}
	var edits []edit
	for name, tree := range parseTemplate(text) {
		walk(tree.Root, position{}, func(node parse.Node, at position) {
			if call := printedYAML(node); call != nil && name == topLevel {
				edits = append(edits, renaming(call, deferFunc))
			}
			edits = append(edits, o.helpers.noteCaller(text, node, at)...)
			if call, ok := node.(*parse.IdentifierNode); ok && slices.Contains(randomFuncs, call.Ident) {
				renamed, s := fmt.Sprintf("%s_%d", call.Ident, len(o.sites)), siteAt(file, text, call)
				s.inLoop, s.inDefinition, s.inHelper = at.loop != nil, name != topLevel, slices.Contains(o.helpers, name)
				if bound := boundOf(at.loop, tree.Root); bound != nil {
					s.bound = fmt.Sprint(file, ":", bound.Pos)
					edits = append(edits, renaming(bound, fmt.Sprintf("%s %q", lengthFunc, s.bound)))
				}
				o.sites[renamed], edits = s, append(edits, renaming(call, at.withContext(renamed)))
			}
		})
	}
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Or(b.start-a.start, b.end-a.end) })
	for _, e := range slices.Compact(edits) {
		text = text[:e.start] + e.text + text[e.end:]
	}
	return text
}

func siteAt(file, text string, call *parse.IdentifierNode) site {
	line := text[strings.LastIndexByte(text[:call.Pos], '\n')+1 : call.Pos]
	rest, _, _ := strings.Cut(text[call.Pos:], "}}")
	return site{
		function: call.Ident, label: strings.Trim(labelPattern().FindString(line), "\": \t"),
		hashed: strings.Contains(rest, "sum"), position: fmt.Sprint(file, ":", call.Pos),
	}
}

// printedYAML returns the toYaml that ends an action whose result is printed.
func printedYAML(node parse.Node) *parse.IdentifierNode {
	action, ok := node.(*parse.ActionNode)
	if !ok || len(action.Pipe.Decl) > 0 {
		return nil
	}
	last := action.Pipe.Cmds[len(action.Pipe.Cmds)-1]
	if call, ok := last.Args[0].(*parse.IdentifierNode); ok && call.Ident == "toYaml" {
		return call
	}
	return nil
}

// position is where a node stands in a template.
type position struct {
	// loop is the innermost range around it.
	loop *parse.RangeNode
	// operand means that it is no command's first word, so it cannot take arguments as it stands.
	operand bool
}

// withContext returns a call that also passes the key of its loop and the dot.
func (at position) withContext(function string) string {
	key := "nil"
	if at.loop != nil && len(at.loop.Pipe.Decl) == 2 {
		key = at.loop.Pipe.Decl[0].Ident[0]
	}
	if at.operand {
		return "(" + function + " " + key + " .)"
	}
	return function + " " + key + " ."
}

func walk(node parse.Node, at position, visit func(parse.Node, position)) {
	visit(node, at)
	inner := position{loop: at.loop}
	branch := func(b *parse.BranchNode, body position) {
		walk(b.Pipe, inner, visit)
		walk(b.List, body, visit)
		if b.ElseList != nil {
			walk(b.ElseList, inner, visit)
		}
	}
	switch node := node.(type) {
	case *parse.ListNode:
		for _, child := range node.Nodes {
			walk(child, inner, visit)
		}
	case *parse.ActionNode:
		walk(node.Pipe, inner, visit)
	case *parse.PipeNode:
		for _, command := range node.Cmds {
			for i, arg := range command.Args {
				walk(arg, position{loop: at.loop, operand: i > 0}, visit)
			}
		}
	case *parse.ChainNode:
		walk(node.Node, position{loop: at.loop, operand: true}, visit)
	case *parse.TemplateNode:
		if node.Pipe != nil {
			walk(node.Pipe, inner, visit)
		}
	case *parse.IfNode:
		branch(&node.BranchNode, inner)
	case *parse.RangeNode:
		branch(&node.BranchNode, position{loop: node})
	case *parse.WithNode:
		branch(&node.BranchNode, inner)
	}
}

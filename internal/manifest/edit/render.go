package edit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/davit-k8s/davit/internal/manifest"
)

// This file writes new values in the manner of the document that they join.

func (d *Document) newline() string {
	if at := d.lineEnd(0); at < len(d.text) && !strings.HasPrefix(d.text[at:], "\r\n") {
		return d.text[at : at+1]
	} else if at < len(d.text) {
		return "\r\n"
	}
	return "\n"
}

// indented returns the line break and the spaces that lead to a column.
func (d *Document) indented(column int) string { return d.newline() + strings.Repeat(" ", column) }

func (d *Document) isJSON() bool {
	first := d.root
	for len(first.Content) > 0 {
		first = first.Content[0]
	}
	return isFlow(d.root) && first.Style == yaml.DoubleQuotedStyle
}

// nesting returns how far the first block collection of a kind is indented under its key.
func (d *Document) nesting(node *yaml.Node, kind yaml.Kind) (int, bool) {
	for _, s := range slotsOf(node) {
		if s.key != nil && s.node.Kind == kind && isBlockCollection(s.node) {
			return d.column(d.content(s.node)) - d.column(d.start(s.key)), true
		}
		if columns, found := d.nesting(s.node, kind); found {
			return columns, true
		}
	}
	return 2, false
}

func (d *Document) step() int {
	columns, _ := d.nesting(d.root, yaml.MappingNode)
	return columns
}

// spelling returns how the document first wrote a scalar on one line, or nil.
func (d *Document) spelling(scalar *yaml.Node) *yaml.Node {
	want, _ := manifest.ValueOf(scalar)
	for nodes := []*yaml.Node{d.originalRoot}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
		if n := nodes[0]; n.Kind == yaml.ScalarNode && n.Value == scalar.Value && n.Style&^(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) == 0 {
			if have, _ := manifest.ValueOf(n); have == want {
				return n
			}
		}
	}
	return nil
}

// nodeOf keeps a short list of scalars on one line. It quotes what would read as another value, and a variable that was quoted,
// since that decides its type once it is filled in.
func (d *Document) nodeOf(value any, flow bool) *yaml.Node {
	node := &yaml.Node{}
	_ = node.Encode(value) // It is made of what JSON has.
	for nodes := []*yaml.Node{node}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
		n := nodes[0]
		nested := slices.ContainsFunc(n.Content, func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode || len(item.Value) > 40 })
		if n.Kind != yaml.ScalarNode && flow || n.Kind == yaml.SequenceNode && len(n.Content) <= 3 && !nested {
			n.Style = yaml.FlowStyle
		}
		if read, _ := manifest.ValueOf(n); n.Tag == "!!str" && read != any(n.Value) || n.Tag == "!!merge" || flow && isBlockScalar(n) {
			n.Style, n.Tag = yaml.DoubleQuotedStyle, "!!str"
		}
		if strings.Contains(n.Value, "$") && !strings.Contains(n.Value, "\n") {
			n.Style = cmp.Or(d.spelling(n), n).Style
		}
	}
	return node
}

func (d *Document) encode(node *yaml.Node) string {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(d.step())
	if columns, _ := d.nesting(d.root, yaml.SequenceNode); columns < d.step() {
		encoder.CompactSeqIndent()
	}
	_ = encoder.Encode(node) // The library has made the node.
	return strings.TrimSuffix(text.String(), "\n")
}

// block returns a map or a list as lines, of which all but the first are indented to a column.
func (d *Document) block(value any, column int) string {
	node := d.nodeOf(value, false)
	node.Style = 0
	return strings.ReplaceAll(d.encode(node), "\n", d.indented(column))
}

// apiVersion matches the commonest new value, which never needs quotes.
var apiVersion = regexp.MustCompile(`^[a-z][\w.-]*/v\w+$`)

// inline returns a value as it may stand anywhere. JSON takes several lines if the line at an offset has one entry alone.
func (d *Document) inline(value any, at int) string {
	if text, _ := value.(string); !d.isJSON() && apiVersion.MatchString(text) {
		return text
	} else if !d.isJSON() {
		// As an item, so that what a flow collection needs quoted is.
		text := d.encode(d.nodeOf([]any{value}, true))
		return text[1 : len(text)-1]
	}
	text, _ := manifest.JSON(value) // It is made of what JSON has.
	line := d.text[d.lineStart(at):at]
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	if indent == "" {
		return string(text)
	}
	first := d.start(d.root.Content[0])
	var spread bytes.Buffer
	_ = json.Indent(&spread, text, indent, strings.Trim(d.text[d.lineStart(first):first], "{[")) // It has just been encoded.
	return strings.ReplaceAll(spread.String(), "\n", d.newline())
}

// like returns a value in the quotes of the scalar that it replaces.
func (d *Document) like(old *yaml.Node, value any) string {
	text, isText := value.(string)
	if quotes := old.Style & (yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle); isText && quotes != 0 && !d.isJSON() && !strings.Contains(text, "\n") {
		return d.encode(&yaml.Node{Kind: yaml.ScalarNode, Value: text, Style: quotes})
	}
	return d.inline(value, d.start(old))
}

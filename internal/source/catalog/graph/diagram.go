package graph

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/davit-k8s/davit/internal/prose"
)

// A diagram's identifiers are made here. What the catalog says appears only in
// labels, escaped, so that it can never be taken for syntax or markup.

type node struct {
	id, label                 string
	head, stranded, installed bool
}

type arrow struct {
	from, to string
	kind     Kind
	onPath   bool
}

// diagram returns a channel's shapes, oldest first. An installed version that the channel lacks is among them.
func (c *Channel) diagram(prefix string) (nodes []node, arrows []arrow) {
	ids, onPath := map[string]string{}, map[Edge]bool{}
	for _, v := range slices.Backward(c.Versions) {
		ids[v.Name] = fmt.Sprintf("%sv%d", prefix, len(nodes))
		nodes = append(nodes, node{ids[v.Name], labelOf(v.Version, c.Marks(v)), v.Head, v.Stranded, c.IsInstalled(v)})
	}
	for _, install := range c.Installs {
		for _, e := range install.Path {
			onPath[e] = true
		}
		if ids[install.Bundle] != "" {
			continue
		}
		outside := node{id: fmt.Sprintf("%sv%d", prefix, len(nodes)), stranded: install.Stranded, installed: true}
		outside.label = labelOf(install.Version, []string{"installed", "not in the channel"})
		if nodes = append(nodes, outside); len(install.Path) > 0 {
			arrows = append(arrows, arrow{outside.id, ids[install.Path[0].To], install.Path[0].Kind, true})
		}
	}
	for _, e := range slices.Backward(c.Edges) {
		arrows = append(arrows, arrow{ids[e.From], ids[e.To], e.Kind, onPath[e]})
	}
	return nodes, arrows
}

func labelOf(version string, marks []string) string {
	if len(marks) == 0 {
		return version
	}
	return version + " (" + strings.Join(marks, ", ") + ")"
}

// Mermaid returns the graph as a flowchart.
func (g *Graph) Mermaid() string {
	var out strings.Builder
	out.WriteString(`flowchart LR
  classDef head stroke-width:3px
  classDef stranded stroke:#cf222e,color:#cf222e
  classDef installed fill:#dafbe1
`)
	for i, c := range g.Channels {
		id := fmt.Sprintf("c%d", i)
		nodes, arrows := c.diagram(id)
		fmt.Fprintf(&out, "  subgraph %s[%s]\n", id, mermaidText(g.Package+": "+c.Title()))
		for _, n := range nodes {
			fmt.Fprintf(&out, "    %s[%s]\n", n.id, mermaidText(n.label))
			for _, class := range []struct {
				name    string
				applies bool
			}{{"head", n.head}, {"stranded", n.stranded}, {"installed", n.installed}} {
				if class.applies {
					fmt.Fprintf(&out, "    class %s %s\n", n.id, class.name)
				}
			}
		}
		for _, a := range arrows {
			line := "-.->"
			if a.onPath {
				line = "==>"
			} else if a.kind == Replaces {
				line = "-->"
			}
			fmt.Fprintf(&out, "    %s %s|%s| %s\n", a.from, line, a.kind, a.to)
		}
		out.WriteString("  end\n")
	}
	return out.String()
}

// mermaidText writes all but a few harmless characters as entities.
func mermaidText(text string) string {
	var out strings.Builder
	for _, r := range prose.Printable(text) {
		if unicode.IsLetter(r) && r < unicode.MaxASCII || unicode.IsDigit(r) || strings.ContainsRune(" .,-+()", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	// Mermaid takes any line that contains "direction LR" for that statement.
	return `"` + strings.ReplaceAll(out.String(), "direction ", "direction#32;") + `"`
}

// DOT returns the graph in Graphviz's language.
func (g *Graph) DOT() string {
	var out strings.Builder
	fmt.Fprintf(&out, "digraph upgrades {\n  label=%s\n  labelloc=t\n  rankdir=LR\n  node [shape=box]\n", dotText(g.Package))
	only := func(applies bool, attributes string) string {
		if applies {
			return ", " + attributes
		}
		return ""
	}
	for i, c := range g.Channels {
		id := fmt.Sprintf("c%d", i)
		nodes, arrows := c.diagram(id)
		fmt.Fprintf(&out, "  subgraph cluster_%s {\n    label=%s\n", id, dotText(c.Title()))
		for _, n := range nodes {
			fmt.Fprintf(&out, "    %s [label=%s%s%s%s]\n", n.id, dotText(n.label), only(n.head, "peripheries=2"),
				only(n.stranded, "color=red, fontcolor=red"), only(n.installed, "style=filled, fillcolor=palegreen"))
		}
		for _, a := range arrows {
			fmt.Fprintf(&out, "    %s -> %s [label=%s%s%s%s]\n", a.from, a.to, a.kind, only(a.kind == Skips, "style=dashed"),
				only(a.kind == SkipRange, "style=dotted"), only(a.onPath, "color=darkgreen, penwidth=3"))
		}
		out.WriteString("  }\n")
	}
	return out.String() + "}\n"
}

// dotText also escapes &, because Graphviz reads entities in plain labels.
func dotText(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace(prose.Printable(text)) + `"`
}

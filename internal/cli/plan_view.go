package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// printPlans shows each plan that changes something: its heading, its graph,
// its changes and, if asked, their fields.
func printPlans(w *term.Writer, plans []*plan.Plan, diff bool) {
	for _, p := range plans {
		if !p.Writes() {
			continue
		}
		w.Printf("%s%s\n", term.Bold.Of(heading(p)), term.Faint.Of(remarks(p, plans)))
		if len(p.Components) > 1 && p.Operation != record.Uninstall {
			w.Table(graphTable(p))
			w.Printf("\n")
		}
		switch {
		case len(p.Changes) > 0:
			printChanges(w, p)
		case p.Resumes:
			w.Printf("  Its objects are in place already.\n")
		default:
			w.Printf("  No object changes; only the record does.\n")
		}
		if diff {
			printDiffs(w, p.Changes)
		}
		w.Printf("\n")
	}
}

// verbs says what a plan does, before and after it is done.
func verbs(p *plan.Plan) (toDo, done string) {
	switch {
	case p.Disowning != nil:
		return "Forget", "Forgot"
	case p.Operation == record.Uninstall:
		return "Uninstall", "Uninstalled"
	case !p.Records:
		return "Repair", "Repaired"
	case p.Operation == record.Rollback:
		return "Roll back", "Rolled back"
	case p.Operation == record.Install:
		return "Install", "Installed"
	case p.From != p.To:
		return "Upgrade", "Upgraded"
	}
	return "Change", "Changed"
}

func heading(p *plan.Plan) string {
	verb, _ := verbs(p)
	return words(verb, subject(p))
}

func subject(p *plan.Plan) string {
	if p.Disowning != nil {
		return words(p.Install.Name, p.From, "in namespace", p.Install.Namespace)
	}
	if p.Operation == record.Uninstall {
		return words(p.Install.Name, p.From, "from namespace", p.Install.Namespace)
	}
	return words(p.Install.Name, versionChange(p), "in namespace", p.Install.Namespace)
}

// printOutcome says what was done, once it is.
func printOutcome(w *term.Writer, change *engine.Change, noWait bool) {
	if !change.Writes() {
		w.Printf("No changes.")
		if len(change.Plans) > 0 {
			w.Printf(" %s is up to date.", subject(change.Plans[len(change.Plans)-1]))
		}
		w.Printf("\n")
		return
	}
	for _, p := range change.Plans {
		_, verb := verbs(p)
		switch {
		case !p.Writes():
		case p.Operation == record.Uninstall:
			w.Printf("%s %s.\n", term.Green.Of(verb), subject(p))
		case noWait:
			w.Printf("%s %s (revision %d), without waiting for it to be ready.\n", term.Green.Of(verb), subject(p), p.Revision)
		default:
			w.Printf("%s %s (revision %d).\n", term.Green.Of(verb), subject(p), p.Revision)
		}
	}
	for _, p := range change.Plans {
		if p.Records && p.Release != nil && strings.TrimSpace(p.Release.Notes) != "" {
			w.Printf("\n%s\n", strings.TrimSpace(p.Release.Notes))
		}
	}
}

func versionChange(p *plan.Plan) string {
	if p.From == p.To || p.From == "" || p.To == "" {
		return p.To
	}
	return "from " + p.From + " to " + p.To
}

func remarks(p *plan.Plan, all []*plan.Plan) string {
	var notes, dependents []string
	for _, other := range all {
		if other.Release != nil && slices.Contains(other.Release.DependsOn, p.Install) {
			dependents = append(dependents, other.Install.Name)
		}
	}
	if len(dependents) > 0 {
		notes = append(notes, "needed by "+strings.Join(dependents, ", "))
	}
	if to := p.Options.RollbackTo; to > 0 {
		notes = append(notes, fmt.Sprintf("as in revision %d", to))
	}
	if p.Resumes {
		notes = append(notes, "finishing an earlier run")
	}
	if len(notes) == 0 {
		return ""
	}
	return " (" + strings.Join(notes, "; ") + ")"
}

// graphTable draws components as a tree, each under the last one that it waits for.
func graphTable(p *plan.Plan) *term.Table {
	position := map[string]int{}
	children := map[string][]plan.Node{}
	for i, node := range p.Components {
		position[node.Name] = i
		parent := ""
		if len(node.DependsOn) > 0 {
			parent = slices.MaxFunc(node.DependsOn, func(a, b string) int { return position[a] - position[b] })
		}
		children[parent] = append(children[parent], node)
	}
	table := &term.Table{Indent: "  "}
	var draw func(parent, stem string)
	draw = func(parent, stem string) {
		for i, node := range children[parent] {
			branch, below := "├─ ", "│  "
			if parent == "" {
				branch, below = "", ""
			} else if i == len(children[parent])-1 {
				branch, below = "└─ ", "   "
			}
			note := prose.Count(node.Objects, "object")
			if others := slices.DeleteFunc(slices.Clone(node.DependsOn), func(name string) bool { return name == parent }); len(others) > 0 {
				note += ", also after " + strings.Join(others, ", ")
			}
			table.Row(stem+branch+node.Name, term.Faint.Of(note))
			if node.Name != "" {
				draw(node.Name, stem+below)
			}
		}
	}
	draw("", "")
	return table
}

func changeTable(p *plan.Plan) *term.Table {
	table := term.NewTable("ACTION", "COMPONENT", "KIND", "NAMESPACE", "NAME", "NOTE")
	table.Indent, table.Compact = "  ", true
	for _, change := range p.Changes {
		component := change.Component
		if len(p.Components) <= 1 {
			component = ""
		}
		table.Row(actionStyle(change.Action).Of(string(change.Action)), component, change.Kind, change.Namespace, change.Name, term.Faint.Of(change.Note))
	}
	return table
}

// printChanges gives up the columns on a terminal that is too narrow for them.
func printChanges(w *term.Writer, p *plan.Plan) {
	if table := changeTable(p); w.Fits(table) {
		w.Table(table)
		return
	}
	longest := slices.MaxFunc(p.Changes, func(a, b plan.Change) int { return len(a.Action) - len(b.Action) })
	for _, change := range p.Changes {
		action := fmt.Sprintf("%-*s", len(longest.Action), change.Action)
		w.Printf("  %s  %s", actionStyle(change.Action).Of(action), describe(change.Ref))
		if change.Note != "" {
			w.Printf(" %s", term.Faint.Of("("+change.Note+")"))
		}
		w.Printf("\n")
	}
}

func actionStyle(action plan.Action) term.Style {
	switch action {
	case plan.Create:
		return term.Green
	case plan.Update, plan.Adopt, plan.Share:
		return term.Yellow
	case plan.Delete, plan.Replace, plan.Stop:
		return term.Red
	}
	return term.Cyan
}

func printDiffs(w *term.Writer, changes []plan.Change) {
	for _, change := range changes {
		if len(change.Diff) > 0 {
			w.Printf("\n  %s\n", term.Bold.Of(describe(change.Ref)))
		}
		for _, difference := range change.Diff {
			w.Printf("    %s\n", difference.Path)
			printValue(w, term.Red, "-", difference.From)
			printValue(w, term.Green, "+", difference.To)
		}
	}
}

func printValue(w *term.Writer, style term.Style, sign string, value any) {
	if value == nil {
		return
	}
	text, err := manifest.Marshal(value)
	if err != nil {
		text = fmt.Append(nil, value)
	}
	for line := range strings.SplitSeq(strings.TrimRight(string(text), "\n"), "\n") {
		w.Printf("      %s\n", style.Of(sign+" "+line).Verbatim())
	}
}

// summary counts the changes by action: "3 to create, 1 to update, 5 unchanged."
func summary(plans []*plan.Plan) string {
	var order []plan.Action
	counts, unchanged := map[plan.Action]int{}, 0
	for _, p := range plans {
		unchanged += p.Unchanged
		for _, change := range p.Changes {
			if counts[change.Action]++; counts[change.Action] == 1 {
				order = append(order, change.Action)
			}
		}
	}
	var parts []string
	for _, action := range order {
		switch action {
		case plan.RunHook:
			parts = append(parts, prose.Count(counts[action], "hook")+" to run")
		case plan.BackUp:
			parts = append(parts, fmt.Sprintf("%d to back up", counts[action]))
		default:
			parts = append(parts, fmt.Sprintf("%d to %s", counts[action], action))
		}
	}
	if unchanged > 0 || len(parts) == 0 {
		parts = append(parts, fmt.Sprintf("%d unchanged", unchanged))
	}
	return strings.Join(parts, ", ") + "."
}

// describe names an object in a sentence: "Deployment dns/coredns".
func describe(ref release.Ref) string {
	return strings.Replace(ref.String(), "/", " ", 1)
}

// words joins with spaces, leaving out what is empty.
func words(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// printPlans shows each plan that changes something: its heading, its graph,
// its changes and, if asked, their fields.
func printPlans(w *term.Writer, plans []*ops.InstallPlan, diff bool) {
	for _, p := range plans {
		if p.Operation == "" {
			continue
		}
		verb, _ := verbs(p)
		w.Printf("%s%s\n", term.Bold.Of(words(verb, subject(p))), term.Faint.Of(remarks(p, plans)))
		if len(p.Components) > 1 && p.Intent != ops.OperationUninstall {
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
		// A conversion's sample is always shown.
		printDiffs(w, slices.DeleteFunc(slices.Clone(p.Changes), func(c ops.Change) bool { return !diff && c.Action != ops.ActionConvert }))
		w.Printf("\n")
	}
}

// verbs says what a plan does, before and after it is done.
func verbs(p *ops.InstallPlan) (toDo, done string) {
	switch {
	case p.Forgets:
		return "Forget", "Forgot"
	case p.Intent == ops.OperationUninstall:
		return "Uninstall", "Uninstalled"
	case p.Repairs:
		return "Repair", "Repaired"
	case p.Intent == ops.OperationRollback:
		return "Roll back", "Rolled back"
	case p.Intent == ops.OperationInstall:
		return "Install", "Installed"
	case p.From != p.To:
		return "Upgrade", "Upgraded"
	}
	return "Change", "Changed"
}

func subject(p *ops.InstallPlan) string {
	if p.Forgets {
		return words(p.Name, p.From, "in namespace", p.Namespace)
	}
	if p.Intent == ops.OperationUninstall {
		return words(p.Name, p.From, "from namespace", p.Namespace)
	}
	return words(p.Name, versionChange(p), "in namespace", p.Namespace)
}

// printOutcome says what was done, once it is.
func printOutcome(w *term.Writer, plan *ops.Plan) {
	if !plan.Writes() {
		w.Printf("No changes. %s is up to date.\n", subject(plan.Installs[len(plan.Installs)-1]))
		return
	}
	for _, p := range plan.Installs {
		_, verb := verbs(p)
		switch {
		case p.Operation == "":
		case p.Intent == ops.OperationUninstall:
			w.Printf("%s %s.\n", term.Green.Of(verb), subject(p))
		case p.NoWait:
			w.Printf("%s %s (revision %d), without waiting for it to be ready.\n", term.Green.Of(verb), subject(p), p.Revision)
		default:
			w.Printf("%s %s (revision %d).\n", term.Green.Of(verb), subject(p), p.Revision)
		}
	}
	for _, p := range plan.Installs {
		if p.Notes != "" {
			w.Printf("\n%s\n", p.Notes)
		}
	}
}

func versionChange(p *ops.InstallPlan) string {
	if p.From == p.To || p.From == "" || p.To == "" {
		return p.To
	}
	return "from " + p.From + " to " + p.To
}

func remarks(p *ops.InstallPlan, all []*ops.InstallPlan) string {
	var notes, dependents []string
	for _, other := range all {
		if slices.Contains(other.DependsOn, p.ID) {
			dependents = append(dependents, other.Name)
		}
	}
	if len(dependents) > 0 {
		notes = append(notes, "needed by "+strings.Join(dependents, ", "))
	}
	if to := p.RollbackTo; to > 0 {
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
func graphTable(p *ops.InstallPlan) *term.Table {
	position := map[string]int{}
	children := map[string][]ops.Component{}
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

func changeTable(p *ops.InstallPlan) *term.Table {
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
func printChanges(w *term.Writer, p *ops.InstallPlan) {
	if table := changeTable(p); w.Fits(table) {
		w.Table(table)
		return
	}
	longest := slices.MaxFunc(p.Changes, func(a, b ops.Change) int { return len(a.Action) - len(b.Action) })
	for _, change := range p.Changes {
		action := fmt.Sprintf("%-*s", len(longest.Action), change.Action)
		w.Printf("  %s  %s", actionStyle(change.Action).Of(action), describe(change.Ref))
		if change.Note != "" {
			w.Printf(" %s", term.Faint.Of("("+change.Note+")"))
		}
		w.Printf("\n")
	}
}

func actionStyle(action ops.Action) term.Style {
	switch action {
	case ops.ActionCreate:
		return term.Green
	case ops.ActionUpdate, ops.ActionAdopt, ops.ActionShare:
		return term.Yellow
	case ops.ActionDelete, ops.ActionReplace, ops.ActionStop:
		return term.Red
	}
	return term.Cyan
}

func printDiffs(w *term.Writer, changes []ops.Change) {
	for _, change := range changes {
		if len(change.Diff) > 0 && change.Action == ops.ActionConvert {
			w.Printf("\n  %s\n", term.Bold.Of("A sample of "+change.Name))
		} else if len(change.Diff) > 0 {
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
		w.Printf("      %s\n", style.Of(sign+" "+line))
	}
}

// summary counts the changes by action: "3 to create, 1 to update, 5 unchanged."
func summary(plan *ops.Plan) string {
	var order []ops.Action
	counts, unchanged := map[ops.Action]int{}, 0
	for _, p := range plan.Installs {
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
		case ops.ActionRunHook:
			parts = append(parts, prose.Count(counts[action], "hook")+" to run")
		case ops.ActionBackUp:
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

// stepTable lists the changes of a plan that is not about installs.
func stepTable(plan *ops.Plan) *term.Table {
	table := term.NewTable("ACTION", "KIND", "NAMESPACE", "NAME", "NOTE")
	for _, change := range plan.Changes {
		table.Row(change.Action, change.Kind, change.Namespace, change.Name, change.Note)
	}
	return table
}

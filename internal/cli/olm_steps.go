package cli

import (
	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/door/steps"
)

func stepTable(all steps.List) *term.Table {
	table := term.NewTable("ACTION", "KIND", "NAMESPACE", "NAME", "NOTE")
	for _, step := range all {
		table.Row(step.Action, step.Kind, step.Namespace, step.Name, step.Note)
	}
	return table
}

func (p *activity) step(step steps.Step) { p.report(step.Action+" "+step.String(), 0, 0) }

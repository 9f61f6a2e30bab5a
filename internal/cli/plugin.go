package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

// The files that kubectl seeks on PATH, to run "kubectl davit" and to complete its arguments.
const (
	pluginFile          = "kubectl-davit"
	pluginCompleterFile = "kubectl_complete-davit"
)

// speakAsPlugin makes usage, examples and remedies say "kubectl davit", since there may be no davit on PATH.
func (a *app) speakAsPlugin(root *cobra.Command) {
	a.self = "kubectl davit"
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: a.self}
	renamer := strings.NewReplacer("  davit ", "  "+a.self+" ", `"davit `, `"`+a.self+" ", "(davit ", "("+a.self+" ")
	root.SetUsageTemplate(renamer.Replace(root.UsageTemplate()))
	for commands := []*cobra.Command{root}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		commands[0].Long, commands[0].Example = renamer.Replace(commands[0].Long), renamer.Replace(commands[0].Example)
	}
}

package release

import (
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/suggest"
)

// UninstallCommand returns what removes an install. One that a controller manages goes with the objects that ask for it.
func (i Info) UninstallCommand() string {
	if i.Driver == nil {
		return fmt.Sprintf("davit uninstall %s -n %s", suggest.ShellWord(i.Name), i.Namespace)
	}
	return Kubectl("delete", slices.Compact([]Ref{i.Driver.Handle(), i.Driver.Ref})...)
}

// Kubectl spells a command on some objects of one namespace.
func Kubectl(verb string, refs ...Ref) string {
	command := "kubectl " + verb
	for _, ref := range refs {
		command += " " + suggest.ShellWord(fmt.Sprintf("%s.%s/%s", strings.ToLower(ref.Kind), ref.Group, ref.Name))
	}
	if namespace := refs[0].Namespace; namespace != "" {
		command += " -n " + namespace
	}
	return command
}

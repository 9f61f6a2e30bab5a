package release

import (
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/remedy"
)

// Command returns one of davit's commands on the install.
func (id ID) Command(verb string, words ...any) remedy.Command {
	return remedy.Davit(verb, id.Name).With(words...).In(id.Namespace)
}

// UninstallCommand returns what removes an install. One that a controller manages goes with the objects that ask for it.
func (i Info) UninstallCommand() remedy.Command {
	if i.Manager == nil {
		return i.Command("uninstall")
	}
	return Kubectl("delete", slices.Compact([]Ref{i.Manager.Handle(), i.Manager.Ref})...)
}

// Kubectl returns a command on some objects of one namespace. Kinds are given with their
// group, because other projects have Subscriptions too.
func Kubectl(verb string, refs ...Ref) remedy.Command {
	command := remedy.Run("kubectl", verb)
	for _, ref := range refs {
		command = command.With(strings.TrimSuffix(strings.ToLower(ref.Kind)+"."+ref.Group, ".") + "/" + ref.Name)
	}
	return command.In(refs[0].Namespace)
}

// Annotate returns the command that sets an annotation.
func Annotate(ref Ref, key, value string) remedy.Command {
	return Kubectl("annotate", ref).With("--overwrite", key+"="+value)
}

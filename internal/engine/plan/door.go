package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/suggest"
)

// GuardDoor refuses an operation on an install that is run through another door.
func GuardDoor(r *record.Record, door string, operation record.Operation) finding.List {
	latest, id := r.Latest(), r.Install
	if latest == nil || latest.Info.Door() == door || latest.Info.YieldsTo(door) && operation != record.Uninstall {
		return nil
	}
	driver := latest.Info.Driver
	if driver == nil {
		return finding.List{DrivenElsewhere.On(id.String(), "was installed from the command line").
			WithFix("Change it there, or remove it first: davit uninstall %s -n %s", id.Name, id.Namespace)}
	}
	f := DrivenElsewhere.On(id.String(), "is run by the controller, for %s", driver.Handle())
	if operation == record.Uninstall {
		return finding.List{f.WithFix("Delete that instead: %s", Kubectl("delete", slices.Compact([]release.Ref{driver.Handle(), driver.Ref})...))}
	}
	return finding.List{f.WithFix("Change that instead: %s", Kubectl("edit", driver.Handle()))}
}

// Kubectl spells a command on some objects of one namespace.
func Kubectl(verb string, refs ...release.Ref) string {
	command := "kubectl " + verb
	for _, ref := range refs {
		command += " " + suggest.ShellWord(fmt.Sprintf("%s.%s/%s", strings.ToLower(ref.Kind), ref.Group, ref.Name))
	}
	if namespace := refs[0].Namespace; namespace != "" {
		command += " -n " + namespace
	}
	return command
}

package plan

import (
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// GuardManager refuses an operation on an install that has another kind of manager.
func GuardManager(r *record.Record, managerKind string, operation record.Operation) finding.List {
	latest, id := r.Latest(), r.Install
	if latest == nil || latest.Info.ManagerKind() == managerKind || latest.Info.YieldsTo(managerKind) && operation != record.Uninstall {
		return nil
	}
	manager := latest.Info.Manager
	if manager == nil {
		return finding.List{DrivenElsewhere.On(id.String(), "was installed from the command line").
			WithFix("Change it there, or remove it first: %s", latest.Info.UninstallCommand())}
	}
	f := DrivenElsewhere.On(id.String(), "is managed by the controller, for %s", manager.Handle())
	if operation == record.Uninstall {
		return finding.List{f.WithFix("Delete that instead: %s", latest.Info.UninstallCommand())}
	}
	return finding.List{f.WithFix("Change that instead: %s", release.Kubectl("edit", manager.Handle()))}
}

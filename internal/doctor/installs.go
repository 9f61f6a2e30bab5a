package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// installsAtOnce is low because each has its whole Release in memory while it is compared.
const installsAtOnce = 4

// install is one of davit's installs, whoever manages it.
type install struct {
	*record.Record
	latest  *record.Revision
	running bool
	// troubled is the objects of an install whose last run has ended that are edited, missing or not ready.
	troubled []*plan.ObjectStanding
	// awaited is the missing ones that are someone else's to install.
	awaited []release.Ref
	// repeats is the groups of generated keys that have the same value.
	repeats [][]release.Place
}

func (i *install) ref() release.Ref {
	return release.Ref{Kind: "Install", Namespace: i.Install.Namespace, Name: i.Install.Name}
}

func (i *install) api() API {
	if i.latest.Info.Manager == nil {
		return ""
	}
	return map[string]API{groupV0: V0, groupV1: V1}[i.latest.Info.Manager.Group]
}

// reapply puts the latest revision in place from the record, so that its source is not needed.
func (i *install) reapply() Command { return i.rollback(i.latest) }

func (i *install) rollback(to *record.Revision) Command {
	return davit("rollback", i.Install, strconv.Itoa(to.Number)).
		previewedBy(func(ctx context.Context, p *Previewer) (finding.List, error) {
			return p.PreviewRollback(ctx, i.Install, to.Number)
		})
}

func (f *Finding) adviseGoingBack(i *install, to *record.Revision) {
	f.advise(fmt.Sprint("Going back to revision ", to.Number), fmt.Sprintf("Or go back to revision %d.", to.Number), i.rollback(to))
}

func (i *install) works() bool {
	return i.latest.Status == record.Deployed && !slices.ContainsFunc(i.troubled, func(o *plan.ObjectStanding) bool { return !o.Ready })
}

// installFor returns the install that davit's controller runs for a CSV or a ClusterExtension, or nil.
func (s *Snapshot) installFor(manager release.Ref) *install {
	return first(s.installs, func(i *install) bool { return i.latest.Info.Manager != nil && i.latest.Info.Manager.Ref == manager })
}

// installOf returns the install that has an object, or nil.
func (s *Snapshot) installOf(ref release.Ref) *install {
	return first(s.installs, func(i *install) bool {
		return slices.ContainsFunc(i.Inventory, func(e record.Entry) bool { return e.Ref == ref })
	})
}

func (r *reader) readInstalls(ctx context.Context) {
	e := r.previewer.Engine
	records, unreadable, err := e.List(ctx)
	if r.unreadableRecords = unreadable; err != nil {
		r.miss(kindRecords, err)
	}
	for _, rec := range records {
		r.installs = append(r.installs, &install{Record: rec, latest: rec.Latest()})
	}
	// Each notes its own failure.
	_ = kube.EachOf(ctx, installsAtOnce, r.installs, func(ctx context.Context, i *install) error {
		if err := i.read(ctx, e); err != nil && !errors.Is(err, engine.ErrNotInstalled) {
			r.miss("installs' objects", fmt.Errorf("%s: %w", i.Install, err))
		}
		return nil
	})
}

func (i *install) read(ctx context.Context, e *engine.Engine) (err error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	if i.running, err = e.Running(ctx, i.Install); err != nil || i.running {
		return err
	}
	if i.repeats, err = e.RepeatedValues(ctx, i.Record); err != nil || i.latest.Status != record.Deployed && i.latest.Status != record.Failed {
		return err
	}
	status, err := e.Status(ctx, i.Install)
	if err == nil {
		i.troubled = where(status.Objects, func(o *plan.ObjectStanding) bool { return !o.Ready || len(o.Drift) > 0 })
		i.awaited = Awaited(status)
	}
	return err
}

// Awaited returns the missing objects that an install leaves to someone else. No run of it puts them back, and each waits for them.
func Awaited(status *engine.Status) (refs []release.Ref) {
	for _, component := range status.Release.Components {
		for _, object := range component.Objects {
			ref := release.RefOf(object.Manifest)
			if object.External && slices.ContainsFunc(status.Objects, func(o *plan.ObjectStanding) bool { return o.Ref == ref && o.Missing }) {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}

func (e *exam) checkInstalls() {
	for _, err := range e.unreadableRecords {
		if head, ok := errors.AsType[*record.HeadError](err); ok {
			f := e.report(record.Unreadable, head.Secret, "", "%v", err).fix("Run doctor with the davit that wrote it.")
			if errors.Is(err, record.ErrDamaged) {
				f.fix("Restore it from a backup of the cluster, if there is one.").
					advise("Deleting it", "Otherwise delete it, then install again with the same values. The install's objects stay; its history is lost.", remove(head.Secret))
			}
		}
	}
	for _, i := range e.installs {
		e.checkRepeats(i)
		switch driven := i.latest.Info.Manager != nil; {
		case i.running:
			e.report(RunInProgress, i.ref(), i.api(), "a run is working on revision %d", i.latest.Number).fix("Run doctor again when it has ended.")
		case i.latest.Status == record.Deployed:
			e.checkObjects(i)
		case driven && i.latest.Status != record.Failed && e.overdue(i.latest.Time):
			f := e.reportInterrupted(i).fix("The controller finishes it when it runs.").look(kubectl("describe", i.latest.Info.Manager.Handle()))
			e.afterControllers(f, olm.Controller)
		case driven:
			// Its Subscription, CSV or ClusterExtension tells what it waits for.
		case i.latest.Status == record.Uninstalling:
			e.reportInterrupted(i).advise("Finishing the removal", "Finish the removal.", uninstall(i.Install))
		case i.latest.Status == record.Failed:
			e.reportFailedRun(i)
		default:
			e.reportInterrupted(i).fix("Run the same command again.").
				advise("Finishing it from the record", "Or finish it from the record, which for a chart runs its rollback hooks instead.", i.reapply())
		}
	}
}

func (e *exam) reportInterrupted(i *install) *Finding {
	operation := i.latest.Operation
	if i.latest.Status == record.Uninstalling {
		operation = record.Uninstall
	}
	return e.report(RunInterrupted, i.ref(), i.api(), "its %s (revision %d) is not finished, and no run is working on it", operation, i.latest.Number)
}

func (e *exam) reportFailedRun(i *install) {
	f := e.report(RunFailed, i.ref(), "", "its %s (revision %d) failed: %s", i.latest.Operation, i.latest.Number, i.latest.Message)
	now := ""
	if o := first(i.troubled, func(o *plan.ObjectStanding) bool { return !o.Ready && len(o.Details) > 0 }); o != nil {
		now = fmt.Sprintf("%s is still not ready: %s. ", o.Ref, o.Details[0])
	}
	if previous := i.Previous(); previous != nil {
		f.fix("%sRemove that cause and run it again.", now).adviseGoingBack(i, previous)
	} else {
		f.fix("%sRemove that cause.", now).advise("Running it again", "Then run it again.", i.reapply())
	}
	for _, entry := range i.Inventory {
		f.after(entry.Ref, ImagePullFailing)
	}
	e.afterMentioned(f, i.latest.Message)
}

func (e *exam) checkObjects(i *install) {
	manager := i.latest.Info.Manager
	var unready []*plan.ObjectStanding
	for _, o := range i.troubled {
		if !o.Ready {
			unready = append(unready, o)
		}
		if !o.Missing && len(o.Drift) == 0 {
			continue
		}
		change := "deleted"
		if !o.Missing {
			change = "changed in " + prose.Some(o.Drift, namesShown)
		}
		f := e.report(HandEdited, o.Ref, i.api(), "it belongs to the install %s, and has been %s", i.Install, change)
		switch f.namespace = i.Install.Namespace; {
		case slices.Contains(i.awaited, o.Ref):
			f.fix("With %s the install leaves it to someone else.", remedy.SkipCRDs).also("Install it again the way it was installed.")
		case len(i.awaited) > 0:
			f.fix("First install %s again: every run of the install waits for it.", i.awaited[0])
		case manager == nil:
			f.fix("To keep a change, make it in the install's values.").advise("Putting it back", "Otherwise put it back.", i.reapply())
		case e.isGone(manager.Ref):
			f.fix("Nothing puts it back, because %s is gone. A new one for the package takes the install and repairs it.", manager.Ref)
		default:
			e.afterControllers(f.fix("The controller puts it back when it runs. To keep a change, make it in the config of %s.", manager.Handle()), olm.Controller)
		}
	}
	if len(unready) == 0 {
		return
	}
	worst := unready[0]
	why := cmp.Or(worst.Message, "it is missing")
	if len(worst.Details) > 0 {
		// The rest are events and log lines, which status shows.
		why = worst.Details[0]
	}
	f := e.report(InstallUnready, i.ref(), i.api(), "%s is not ready: %s", worst.Ref, why).
		fix("Remove that cause. Its status has the events and the log.").look(davit("status", i.Install))
	for _, o := range unready {
		f.afterWorkload(o.Ref)
		f.after(o.Ref, APIServiceUnavailable)
	}
	if manager != nil {
		f.after(manager.Ref, CSVFailing, ExtensionFailing, UninstallBlocked)
	}
}

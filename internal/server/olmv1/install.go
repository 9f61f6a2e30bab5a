package olmv1

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
)

// pass is one look at the ClusterExtension that has an install.
type pass struct {
	*reconciler
	id  release.ID
	ext *extension
	// extensions is all that there are, oldest first.
	extensions []*extension
	records    map[release.ID]*record.Record
	// latest is nil if nothing is installed.
	latest *record.Revision
	// withoutCatalog is the settings that are wanted, where no catalog is selected to render them from.
	withoutCatalog *model.Settings

	outcome
}

func (rc *reconciler) reconcileInstall(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	rc.started()
	p := &pass{reconciler: rc, id: release.ID(request.NamespacedName)}
	rivals, err := p.read(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	for _, rival := range rivals {
		if err := p.turnAway(ctx, rival); err != nil {
			return reconcile.Result{}, err
		}
	}
	if p.ext == nil || p.ext.DeletionTimestamp != nil {
		rc.claims.drop(p.id)
	}
	switch {
	case p.ext == nil:
		// It went without its finalizer's leave. What is left can be taken by the next, or uninstalled.
		rc.runs.Forget(p.id)
		return reconcile.Result{}, nil
	case p.id.Name == "":
		p.findings = finding.List{model.ConfigInvalid.On(model.ExtensionRef(p.ext).String(), "it has no spec").WithFix("Give it a namespace and a source.")}
	case p.ext.DeletionTimestamp != nil:
		p.err = p.uninstall(ctx)
	case !controllerutil.ContainsFinalizer(p.ext, api.Finalizer):
		// The event of this write brings the next pass.
		return reconcile.Result{}, p.edit(ctx, p.ext, func(e *extension) { controllerutil.AddFinalizer(e, api.Finalizer) })
	default:
		p.err = p.install(ctx)
	}
	if ctx.Err() == nil && !p.silent {
		p.err = errors.Join(p.err, p.report(ctx, p.ext, p.outcome))
	}
	if p.err != nil {
		return reconcile.Result{}, p.err
	}
	deadline := p.deadline(p.ext)
	if !deadline.After(time.Now()) {
		deadline = time.Time{}
	}
	return controller.RequeueAfter(p.again, p.progress.Again, deadline), nil
}

// read finds the extension that has the install: the one on record, else the oldest. It returns the others that want it.
func (p *pass) read(ctx context.Context) (rivals []*extension, err error) {
	var list api.ClusterExtensionList
	if err := p.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	if p.records, err = p.Records.List(ctx); err != nil {
		return nil, err
	}
	if r := p.records[p.id]; r != nil {
		p.latest = r.Latest()
	}
	for i := range list.Items {
		p.extensions = append(p.extensions, &list.Items[i])
	}
	slices.SortFunc(p.extensions, model.ByAge)
	rivals = p.extensionsFor(p.id)
	if len(rivals) == 0 {
		return nil, nil
	}
	at := max(0, slices.IndexFunc(rivals, func(e *extension) bool { return p.latest != nil && manages(e, p.latest.Info) }))
	p.ext = rivals[at]
	return slices.Delete(rivals, at, at+1), nil
}

func (p *pass) extensionsFor(id release.ID) []*extension {
	return slices.DeleteFunc(slices.Clone(p.extensions), func(e *extension) bool { return e.InstallID() != id })
}

func manages(e *extension, info release.Info) bool {
	return info.Manager != nil && info.Manager.Ref == model.ExtensionRef(e)
}

func (p *pass) turnAway(ctx context.Context, rival *extension) error {
	if rival.DeletionTimestamp != nil {
		return p.release(ctx, rival)
	}
	return p.report(ctx, rival, outcome{findings: installedElsewhere(rival, release.Info{ID: p.id, Package: p.id.Name, Manager: &release.Manager{Ref: model.ExtensionRef(p.ext)}})})
}

// edit changes an extension, unless someone else has since it was read.
func (p *pass) edit(ctx context.Context, e *extension, change func(*extension)) error {
	edited := e.DeepCopy()
	if change(edited); equality.Semantic.DeepEqual(e, edited) {
		return nil
	}
	return controller.Patch(ctx, p.client, e, edited)
}

// release lets a deleted extension go, without the data that it owns.
func (p *pass) release(ctx context.Context, e *extension) error {
	if !controllerutil.ContainsFinalizer(e, api.Finalizer) {
		return nil
	}
	var version string
	if status := e.Status.Install; status != nil {
		version = status.Bundle.Version
	}
	if err := p.Spare(ctx, e, allowanceOn(e, version)); err != nil {
		return err
	}
	return p.edit(ctx, e, func(e *extension) { controllerutil.RemoveFinalizer(e, api.Finalizer) })
}

func (p *pass) report(ctx context.Context, e *extension, o outcome) error {
	status := o.statusOf(e, time.Now())
	if equality.Semantic.DeepEqual(status, e.Status) {
		return nil
	}
	reported := e.DeepCopy()
	reported.Status = status
	return client.IgnoreNotFound(p.client.Status().Update(ctx, reported))
}

func (p *pass) install(ctx context.Context) error {
	if p.latest != nil && p.latest.Info.ManagerKind() != api.KindExtension && !p.takesOver() {
		p.runs.Forget(p.id)
		p.findings = installedElsewhere(p.ext, p.latest.Info)
		return nil
	}
	if p.latest != nil && p.latest.Info.ManagerKind() == api.KindExtension {
		p.claims.drop(p.id)
	}
	p.installed = p.lastApplied()
	if err := p.tidy(ctx); err != nil {
		return err
	}
	next, err := p.choose(ctx)
	if p.frozen() || next == nil && (p.latest == nil || p.latest.Status == record.Uninstalling) {
		p.runs.Forget(p.id)
		return err
	}
	// With nothing to move to, what is installed is still kept as it was.
	return errors.Join(err, p.converge(ctx, p.newOrder(next)))
}

// lastApplied goes by the status where the record cannot tell: for a version that never became ready, and if the record is lost.
func (p *pass) lastApplied() *api.BundleIdentity {
	if status := p.ext.Status.Install; status != nil && (p.latest == nil || p.latest.Info.Origin.Bundle == status.Bundle.Name) {
		return &status.Bundle
	}
	if p.latest == nil || p.latest.Info.ManagerKind() != api.KindExtension {
		return nil
	}
	if working := p.records[p.id].Working(); working != nil && working.Info.ManagerKind() == api.KindExtension {
		return identityOf(working.Info)
	}
	return nil
}

func (p *pass) converge(ctx context.Context, o *order) (err error) {
	goal := controller.Goal{
		Install: p.id, Key: o.key(), Persist: true,
		Plan: func(ctx context.Context) (*engine.Change, error) { return p.plan(ctx, o) },
	}
	if o.choice != nil && p.latest != nil && p.latest.Status == record.Deployed {
		goal.Meanwhile = func(ctx context.Context) (*engine.Change, error) { return p.plan(ctx, p.newOrder(nil)) }
	}
	p.progress, err = p.runs.Converge(ctx, goal)
	if errors.Is(p.progress.Err, errUnpacking) {
		p.progress, p.awaited = controller.Progress{Again: p.progress.Again}, "Unpacking "+o.info.Origin.Bundle
		// What went wrong with the last try is more use than that another has begun.
		p.silent = p.silent || reported(p.ext) && unsettled(p.ext)
		return nil
	}
	if err != nil {
		return err
	}
	if p.progress.Stage == controller.Refused && p.latest == nil {
		p.claims.drop(p.id)
	}
	if p.progress.Applied() {
		p.installed = identityOf(o.info)
	}
	if p.latest != nil && p.latest.Status != record.Deployed && p.latest.Info.Origin.Bundle == o.info.Origin.Bundle {
		p.began = p.latest.Time
	}
	// A write now would only delay the one that has something to say.
	p.silent = p.silent || p.progress.Stage == controller.Starting
	return nil
}

func identityOf(info release.Info) *api.BundleIdentity {
	return &api.BundleIdentity{Name: info.Origin.Bundle, Version: info.Version, Release: releaseOf(info.Properties)}
}

func ownerRef(e *extension) metav1.OwnerReference {
	// To block its owner's deletion would take rights that an account may lack.
	return metav1.OwnerReference{APIVersion: api.GroupVersion.String(), Kind: api.KindExtension, Name: e.Name, UID: e.UID}
}

package olmv0

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

var errNothingToKeep = errors.New("there is no earlier CSV to keep running")

// installPass is one look at the CSVs of one install. They are reconciled
// together, because only one of them at a time can have its objects.
type installPass struct {
	*reconciler
	id       release.ID
	snapshot *model.Snapshot
	scope    model.Scope
	// record is the cache's, and nil if there is none.
	record *record.Record

	// drafts is each CSV whose status may have changed, by the cache's copy.
	drafts map[*csv]*csv
	// replaced is the CSVs to delete, oldest first.
	replaced []*csv
	// progress is that of the CSV being installed, or of the uninstall.
	progress controller.Progress
	// lagging means that something awaited may come about with no event.
	lagging bool
}

func (rc *reconciler) reconcileInstall(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	p := &installPass{reconciler: rc, id: release.ID(request.NamespacedName), drafts: map[*csv]*csv{}}
	records, err := rc.Records.List(ctx)
	if err == nil {
		p.snapshot, err = rc.ownSnapshot(ctx)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	p.record, p.scope = records[p.id], p.snapshot.ScopeIn(p.id.Namespace)
	living, leaving := p.snapshot.CSVsOf(p.id)
	for _, c := range living {
		// The event of this write brings the next pass.
		if changed, err := p.enrol(ctx, c); changed || err != nil {
			return reconcile.Result{}, err
		}
	}
	if len(living) == 0 {
		err = p.uninstall(ctx, leaving)
	} else if p.snapshot.IsOpen(p.id.Namespace) {
		err = p.install(ctx, living, leaving)
	}
	if err := errors.Join(err, p.writeStatuses(ctx)); err != nil {
		return reconcile.Result{}, err
	}
	if p.lagging {
		rc.Kube.Forget()
	}
	return rc.installPauses.result(request, p.lagging, p.progress.Again), nil
}

// enrolled returns a CSV with the metadata of a member of a group, and of an install.
func enrolled(c *csv, id release.ID, s model.Scope) *csv {
	member := *c
	member.ObjectMeta = *c.ObjectMeta.DeepCopy()
	controllerutil.AddFinalizer(&member, model.Finalizer)
	member.Labels = merged(member.Labels, map[string]string{bundle.LabelManaged: "true", operatorLabel(id): ""})
	member.Annotations = merged(member.Annotations, map[string]string{model.InstallAnnotation: id.Name})
	if s.Problem == nil {
		member.Annotations[operatorsv1.OperatorGroupAnnotationKey] = s.Group.Name
		member.Annotations[operatorsv1.OperatorGroupNamespaceAnnotationKey] = s.Group.Namespace
		member.Annotations[operatorsv1.OperatorGroupTargetsAnnotationKey] = strings.Join(s.Targets, ",")
	}
	return &member
}

func merged[V any](all ...map[string]V) map[string]V {
	result := map[string]V{}
	for _, some := range all {
		maps.Copy(result, some)
	}
	return result
}

func (p *installPass) enrol(ctx context.Context, c *csv) (changed bool, err error) {
	member := enrolled(c, p.id, p.scope)
	if equality.Semantic.DeepEqual(member.ObjectMeta, c.ObjectMeta) {
		return false, nil
	}
	return true, controller.Patch(ctx, p.client, c, member.DeepCopy())
}

func (p *installPass) install(ctx context.Context, living, leaving []*csv) error {
	if p.frozen(living) {
		return p.letGo(ctx, leaving)
	}
	installed := model.InstalledName(p.record)
	chain, rivals := model.ChainOf(living, installed)
	for _, c := range rivals {
		p.keep(c, model.Failed(v1alpha1.CSVReasonOwnerConflict, "%s is installed as %s, which this does not replace. Set spec.replaces, or delete one of them", p.id.Name, chain[len(chain)-1].Name))
	}
	at := max(0, slices.IndexFunc(chain, func(c *csv) bool { return c.Name == installed }))
	next := model.Successor(chain, at, p.scope.FailsForward())
	for i, c := range chain[next+1:] {
		if trouble := p.snapshot.Exclusion(c); trouble != nil {
			p.keep(c, trouble)
		} else {
			p.keep(c, model.Pending(v1alpha1.CSVReasonRequirementsUnknown, "waiting for %s to succeed before replacing it", chain[next+i].Name))
		}
	}
	if next > at {
		trouble, err := p.hold(ctx, chain[next], chain[at])
		if err != nil {
			return err
		}
		if trouble == nil {
			return p.converge(ctx, chain[next], chain[:next], leaving)
		}
		p.keep(chain[next], trouble)
	}
	trouble, err := p.hold(ctx, chain[at], nil)
	if err != nil {
		return err
	}
	if trouble == nil {
		return p.converge(ctx, chain[at], chain[:at], leaving)
	}
	p.keep(chain[at], trouble)
	if len(leaving) > 0 {
		return p.letGo(ctx, leaving)
	}
	if chain[at].Name == installed && trouble.HasReason(v1alpha1.CSVReasonInterOperatorGroupOwnerConflict, v1alpha1.CSVReasonCannotModifyStaticOperatorGroupProvidedAPIs) {
		return p.halt(ctx, chain[at])
	}
	p.runs.Forget(p.id)
	return nil
}

// converge makes the install match one CSV, and retires those that it replaces.
func (p *installPass) converge(ctx context.Context, c *csv, replaced, leaving []*csv) error {
	if len(leaving) > 0 && p.runs.Pursues(p.id, uninstallKey) {
		return p.uninstall(ctx, leaving)
	}
	sub, err := p.subscriptionTo(ctx, p.id)
	if err != nil {
		return err
	}
	p.progress, err = p.runs.Converge(ctx, p.goal(c, sub, replaced))
	if err != nil {
		if at := model.StateOf(c); ctx.Err() == nil && !apierrors.IsConflict(err) && (at.Phase == v1alpha1.CSVPhaseNone || at.Phase == v1alpha1.CSVPhasePending || at.Excluded()) {
			p.keep(c, model.Pending(v1alpha1.CSVReasonRequirementsUnknown, "the install could not be planned, and is tried again: %v", err))
		}
		return err
	}
	draft := p.draft(c)
	take(draft, time.Now(), stepsFor(model.StateOf(c), p.progress, p.progress.Message(p.id))...)
	if p.progress.Applied() {
		noteCertificates(draft, p.progress.Certificates)
	}
	if p.progress.Stage == controller.Starting {
		// A write now would only delay the one that has something to say.
		delete(p.drafts, c)
		return nil
	}
	if p.progress.Stage != controller.Refused {
		for _, old := range replaced {
			p.retire(old, c)
		}
	}
	switch {
	case p.progress.Applied():
		// Whatever the CSVs on their way out had, this one owns by now.
		return p.release(ctx, leaving)
	case p.progress.Stage == controller.Refused:
		return p.letGo(ctx, leaving)
	}
	return nil
}

// goal is a CSV's install. While that is refused or rolled back, the CSV that runs is still repaired, and its certificates renewed.
func (p *installPass) goal(c *csv, sub *subscription, replaced []*csv) controller.Goal {
	o := p.newOperator(p.snapshot, c, sub, p.record)
	var unplanned error
	goal := controller.Goal{Install: p.id, Key: o.Key(), Plan: func(ctx context.Context) (change *engine.Change, _ error) {
		change, unplanned = p.planOperator(ctx, o)
		return change, unplanned
	}}
	for _, old := range replaced {
		if revision := model.RevisionOf(p.record, old); revision != nil && revision == p.record.Working() {
			goal.FormerOwner = ownerFor(old)
		}
	}
	if i := slices.IndexFunc(replaced, func(old *csv) bool { return old.Name == model.InstalledName(p.record) }); i >= 0 && p.snapshot.Exclusion(replaced[i]) == nil {
		goal.Meanwhile = func(ctx context.Context) (*engine.Change, error) {
			// The cache's record may be behind, and a successor that has begun must not be undone.
			if current, err := p.Engine.Record(ctx, p.id); err != nil || unplanned != nil || model.InstalledName(current) != replaced[i].Name {
				return nil, errNothingToKeep
			}
			return p.planOperator(ctx, p.newOperator(p.snapshot, replaced[i], sub, p.record))
		}
	}
	return goal
}

func (p *installPass) retire(old, successor *csv) {
	if old.Status.Phase != v1alpha1.CSVPhaseDeleting {
		take(p.draft(old), time.Now(), model.State{Phase: v1alpha1.CSVPhaseReplacing, Reason: v1alpha1.CSVReasonBeingReplaced, Message: "being replaced by csv: " + successor.Name})
	}
	if p.progress.Stage == controller.Done {
		take(p.draft(old), time.Now(), model.State{Phase: v1alpha1.CSVPhaseDeleting, Reason: v1alpha1.CSVReasonReplaced, Message: "has been replaced by " + successor.Name})
		p.replaced = append(p.replaced, old)
	}
}

// keep holds a CSV back from being installed.
func (p *installPass) keep(c *csv, trouble *model.State) {
	take(p.draft(c), time.Now(), stepsToHold(model.StateOf(c), *trouble)...)
}

func (p *installPass) draft(c *csv) *csv {
	if p.drafts[c] == nil {
		// Only the status is edited, and most passes end with no write.
		draft := *c
		draft.Status = *c.Status.DeepCopy()
		p.drafts[c] = &draft
	}
	return p.drafts[c]
}

// writeStatuses goes from the newest CSV to the oldest, and then deletes those that are replaced.
func (p *installPass) writeStatuses(ctx context.Context) error {
	for _, c := range slices.Backward(p.snapshot.CSVs) {
		draft := p.drafts[c]
		if draft == nil || equality.Semantic.DeepEqual(draft.Status, c.Status) {
			continue
		}
		if err := p.client.Status().Update(ctx, draft.DeepCopy()); client.IgnoreNotFound(err) != nil {
			return err
		}
		switch status := draft.Status; {
		case status.Phase == c.Status.Phase && status.Reason == c.Status.Reason:
		case status.Phase == v1alpha1.CSVPhaseFailed:
			p.event(draft, corev1.EventTypeWarning, string(status.Reason), status.Message)
		case status.Phase == v1alpha1.CSVPhaseSucceeded:
			p.event(draft, corev1.EventTypeNormal, string(status.Reason), status.Message)
		}
	}
	for _, old := range p.replaced {
		// The engine has moved or pruned what the install made, so what the CSV still owns is the operator's or a user's.
		if err := p.delete(ctx, old, client.PropagationPolicy(metav1.DeletePropagationOrphan)); err != nil {
			return err
		}
	}
	return nil
}

// subscriptionTo returns the oldest Subscription to an install's package, or nil.
func (rc *reconciler) subscriptionTo(ctx context.Context, id release.ID) (*subscription, error) {
	var list v1alpha1.SubscriptionList
	if err := rc.cache.List(ctx, &list, client.InNamespace(id.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	subs := slices.DeleteFunc(pointers(list.Items), func(sub *subscription) bool { return model.InstallFor(sub) != id || model.Terminating(sub) })
	if len(subs) == 0 {
		return nil, nil
	}
	return slices.MinFunc(subs, model.ByAge), nil
}

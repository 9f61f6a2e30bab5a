package olmv0

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// startUp is how long after its start the controller waits for catalogs that a dependency might come from.
const startUp = 2 * time.Minute

// subscriptionPass is one look at a Subscription and its plans. It goes by the
// CSVs and plans that exist, not by the status, which can be erased at no cost.
type subscriptionPass struct {
	*reconciler
	sub      *subscription
	id       release.ID
	snapshot *model.Snapshot
	scope    model.Scope
	records  map[release.ID]*record.Record
	// sources is the visible catalogs; source is the one named, or nil.
	sources []*source
	source  *source
	// plans is the namespace's; plan is this Subscription's latest, or nil.
	plans []*installPlan
	plan  *installPlan
	// newest is the last CSV of the install, or nil.
	newest *csv

	report  report
	lagging bool
	again   time.Time
}

func (rc *reconciler) reconcileSubscription(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	rc.started()
	p := &subscriptionPass{reconciler: rc, sub: &subscription{}, report: report{}}
	if err := rc.client.Get(ctx, request.NamespacedName, p.sub); err != nil || model.Terminating(p.sub) {
		rc.previews.Delete(request.NamespacedName)
		return rc.subscriptionPauses.result(request, false, time.Time{}), client.IgnoreNotFound(err)
	}
	if err := p.read(ctx); err != nil || !p.snapshot.IsOpen(p.id.Namespace) {
		return reconcile.Result{}, err
	}
	if p.source != nil && p.source.loading() && p.source.Content == nil {
		// After a restart it has nothing new to say until the catalog is read, which brings the next pass.
		p.report.keep(p.sub, v1alpha1.SubscriptionResolutionFailed, v1alpha1.SubscriptionBundleUnpackFailed, conditionBlocked, conditionHeld, olm.ConditionUnreachable)
	}
	if err := p.advance(ctx); err != nil {
		return reconcile.Result{}, err
	}
	p.noteHolds()
	if err := p.writeStatus(ctx); err != nil {
		return reconcile.Result{}, err
	}
	// A misspelt package may make no label.
	if label := operatorLabel(p.id); !metav1.HasLabel(p.sub.ObjectMeta, label) && len(validation.IsQualifiedName(label)) == 0 {
		labelled := p.sub.DeepCopy()
		labelled.Labels = merged(labelled.Labels, map[string]string{label: ""})
		if err := controller.Patch(ctx, p.client, p.sub, labelled); err != nil {
			return reconcile.Result{}, err
		}
	}
	return rc.subscriptionPauses.result(request, p.lagging, p.again), nil
}

func (p *subscriptionPass) read(ctx context.Context) (err error) {
	p.id = model.InstallFor(p.sub)
	// Plans first: one that is complete then has its CSV in the snapshot, unless that was deleted.
	var plans v1alpha1.InstallPlanList
	if err := p.client.List(ctx, &plans, client.InNamespace(p.id.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	if p.records, err = p.Records.List(ctx); err != nil {
		return err
	}
	if p.snapshot, err = p.ownSnapshot(ctx); err != nil {
		return err
	}
	p.scope, p.newest = p.snapshot.ScopeIn(p.id.Namespace), p.snapshot.Newest(p.id, p.records[p.id])
	p.plans = pointers(plans.Items)
	p.plan = planFor(p.sub, p.plans)
	p.sources, err = p.catalogsFor(ctx, p.scope, p.id.Namespace)
	p.source = find(p.sources, release.ID{Namespace: p.sub.Spec.CatalogSourceNamespace, Name: p.sub.Spec.CatalogSource})
	return err
}

// advance takes the Subscription as far as it can go now, and reports what stops it.
func (p *subscriptionPass) advance(ctx context.Context) error {
	if first, err := p.subscriptionTo(ctx, p.id); err != nil {
		return err
	} else if first != nil && first.UID != p.sub.UID {
		p.report.set(v1alpha1.SubscriptionResolutionFailed, reasonUnsatisfiable,
			fmt.Sprintf("Subscription %s has package %s in this namespace already. Delete one of the two", first.Name, p.id.Name))
		p.newest = nil
		return nil
	}
	if cause := olm.Unreadable(p.sub); cause != "" {
		p.report.set(conditionBlocked, "ConfigUnreadable", olm.Clip(cause)+". Correct spec.config; until then the last one stays in force")
		return nil
	}
	own := p.plan != nil && model.OwnedBy(p.plan, p.sub.UID)
	if own && p.newest != nil && p.newest.Name == csvIn(p.plan, p.sub) {
		if err := p.follow(ctx); err != nil {
			return err
		}
	}
	trouble, err := p.missingAccount(ctx, p.scope)
	if trouble = cmp.Or(p.scope.Problem, trouble); err != nil || trouble != nil {
		return errors.Join(err, p.block(ctx, trouble))
	}
	if withdrawn, err := p.withdrawStranded(ctx); withdrawn || err != nil {
		return err
	}
	if !p.settled() || !own && unfinished(p.plan) || p.source == nil {
		return nil
	}
	if p.source.Content == nil {
		if !p.source.loading() {
			p.report.set(v1alpha1.SubscriptionResolutionFailed, "ErrorPreventedResolution", controller.Explain(p.source.Unreadable()))
		}
		return nil
	}
	return p.resolveNext(ctx)
}

// block reports trouble with the group or its account.
func (p *subscriptionPass) block(ctx context.Context, trouble *model.State) error {
	if trouble == nil {
		return nil
	}
	p.report.set(conditionBlocked, string(trouble.Reason), trouble.Message)
	if !unfinished(p.plan) || !model.OwnedBy(p.plan, p.sub.UID) || p.newest != nil && p.newest.Name == csvIn(p.plan, p.sub) {
		return nil
	}
	return p.updatePlan(ctx, func(status *v1alpha1.InstallPlanStatus) {
		outcome{phase: status.Phase, reason: v1alpha1.InstallPlanReasonInstallCheckFailed, message: trouble.Message}.record(status, time.Now())
	})
}

// settled reports whether the install is ready for a next version, and if it is in trouble, says so.
func (p *subscriptionPass) settled() bool {
	living, leaving := p.snapshot.CSVsOf(p.id)
	for _, c := range leaving {
		if at := model.StateOf(c); p.newest == nil && at.Phase == v1alpha1.CSVPhaseDeleting && at.Code != "" {
			p.report.set(conditionBlocked, at.Cause(), c.Name+" has been deleted, and its uninstall is refused: "+at.Message)
			return false
		}
	}
	if ref := p.sub.Status.InstallPlanRef; p.newest == nil && ref != nil && p.plan != nil && p.plan.Name == ref.Name && !unfinished(p.plan) {
		p.report.set(conditionBlocked, "ClusterServiceVersionDeleted", fmt.Sprintf(
			"%s has been deleted. To install it again, delete InstallPlan %s too; otherwise delete this Subscription", csvIn(p.plan, p.sub), p.plan.Name))
		return false
	}
	if p.newest == nil {
		return len(leaving) == 0
	}
	at := model.StateOf(p.newest)
	if at.Phase == v1alpha1.CSVPhaseFailed || at.HasReason(v1alpha1.CSVReasonRequirementsNotMet, v1alpha1.CSVReasonOperatorConditionNotUpgradeable) {
		p.report.set(conditionBlocked, at.Cause(), p.newest.Name+": "+at.Message)
	}
	replacing := slices.ContainsFunc(living, func(c *csv) bool { return c.Name == p.newest.Spec.Replaces })
	return at.Phase == v1alpha1.CSVPhaseSucceeded && !replacing || at.Phase == v1alpha1.CSVPhaseFailed && p.scope.FailsForward()
}

// resolveNext resolves one hop, and proposes it.
func (p *subscriptionPass) resolveNext(ctx context.Context) error {
	choices, found, err := p.resolve(ctx)
	if err == nil && found.Err() == nil {
		if held, err := p.heldAfterAdoption(ctx, choices); held {
			return err
		}
	}
	moves := len(choices) > 0 && choices[len(choices)-1].ID == p.id
	needsMore := found.Err() != nil || len(choices) > 0 && choices[0].ID != p.id
	switch {
	case needsMore && slices.ContainsFunc(p.sources, func(s *source) bool { return s.loading() && s.Content == nil && time.Since(p.started()) < startUp }):
		// After a restart, the order in which catalogs happen to be read must not choose a dependency.
		p.again = p.started().Add(startUp)
		p.report.keep(p.sub, v1alpha1.SubscriptionResolutionFailed, conditionBlocked)
		return nil
	case err != nil:
		p.lagging = true
		p.report.set(v1alpha1.SubscriptionResolutionFailed, "ErrorPreventedResolution", controller.Explain(err))
		return ctx.Err()
	case found.Err() != nil:
		// An API that it needs may appear in discovery with no event here.
		p.lagging = true
		p.report.set(v1alpha1.SubscriptionResolutionFailed, reasonUnsatisfiable, controller.Describe(controller.Advise(p.allowance(), found.Blocking())))
		return p.withdraw(ctx)
	case !moves:
		if offered, err := p.source.Package(ctx, p.id.Name); err == nil && p.newest != nil {
			p.report.onHeldBack(p.sub, p.newest, offered, found)
		}
		return errors.Join(p.withdraw(ctx), p.restore(ctx, choices))
	}
	if choices, err = p.withoutOthers(ctx, choices); err != nil {
		return err
	}
	o, err := p.unpackAll(ctx, choices)
	switch {
	case err != nil:
		p.lagging = true
		p.report.set(v1alpha1.SubscriptionBundleUnpackFailed, "BundleUnpackFailed",
			controller.Explain(err)+"\nIt is tried again. Check the image, and the CatalogSource's secrets.")
		return nil
	case o == nil && p.sub.Status.GetCondition(v1alpha1.SubscriptionBundleUnpackFailed).Status == corev1.ConditionTrue:
		p.lagging = true
		p.report.keep(p.sub, v1alpha1.SubscriptionBundleUnpackFailed)
		return nil
	case o == nil:
		if !unfinished(p.plan) {
			p.report.set(v1alpha1.SubscriptionBundleUnpacking, "UnpackingInProgress", "")
		}
		p.report.keep(p.sub, conditionBlocked)
		return nil
	}
	return p.ensurePlan(ctx, o)
}

// ensurePlan previews an offer and proposes it. What stops either is said on the Subscription, and tried again.
func (p *subscriptionPass) ensurePlan(ctx context.Context, o *offer) error {
	err := p.look(ctx, o)
	if err == nil {
		err = p.propose(ctx, o)
	}
	if err == nil || apierrors.IsConflict(err) {
		return err
	}
	p.lagging = true
	log.FromContext(ctx).Error(err, "Could not plan the install")
	p.report.set(v1alpha1.SubscriptionBundleUnpackFailed, "EnsureInstallPlanFailed", controller.Explain(err))
	return ctx.Err()
}

func (p *subscriptionPass) allowance() model.Allowance {
	return model.Allowance{Install: p.id, On: model.RefTo(v1alpha1.SubscriptionKind, p.sub)}
}

// restore subscribes again to the dependencies that an install has had beside it. One that
// was in another namespace may be back in a moment, and a second install would be in its way.
func (p *subscriptionPass) restore(ctx context.Context, lacking []choice) error {
	lacking, err := p.withoutOthers(ctx, lacking)
	if err != nil || len(lacking) == 0 {
		return err
	}
	from := model.ChoiceOf(p.newest, p.records[p.id])
	for _, c := range lacking {
		if from == nil || !slices.Contains(from.DependsOn, c.ID) {
			p.report.set(conditionBlocked, string(resolve.DependencyMissing),
				fmt.Sprintf("%s needs %s, and none serves this namespace. Subscribe to it, here or for all namespaces", p.newest.Name, c.Bundle.Package))
			p.lagging = true
			continue
		}
		if err := p.subscribe(ctx, model.Choice{CSV: c.Bundle.Name, Package: c.Bundle.Package, Channel: c.Channel, Catalog: c.from.id()}, nil); err != nil {
			return err
		}
	}
	return nil
}

// withoutOthers leaves a dependency to its own Subscription, if someone has made one.
func (p *subscriptionPass) withoutOthers(ctx context.Context, choices []choice) ([]choice, error) {
	var ours []choice
	for _, c := range choices {
		other, err := p.subscriptionTo(ctx, c.ID)
		if err != nil {
			return nil, err
		}
		if c.ID == p.id || other == nil || p.plan != nil && other.Annotations[generatedByAnnotation] == p.plan.Name {
			ours = append(ours, c)
		}
	}
	return ours, nil
}

func (p *subscriptionPass) writeStatus(ctx context.Context) error {
	now := time.Now()
	p.report.onCatalogs(p.sub, p.sources, p.source, now)
	p.report.onPlan(p.plan)
	var offered *catalog.Package
	if p.source != nil && p.newest != nil {
		// With no package to be read, what was last said of it stands.
		offered, _ = p.source.Package(ctx, p.id.Name)
	}
	p.report.onDeprecations(p.sub, p.newest, offered)

	sub := p.sub.DeepCopy()
	raised := p.report.applyTo(&sub.Status, now)
	sub.Status.CatalogHealth = healthOf(p.sub.Status.CatalogHealth, p.sources, now)
	noteProgress(sub, p.newest, p.plan, p.scope.FailsForward())
	if equality.Semantic.DeepEqual(sub.Status, p.sub.Status) {
		return nil
	}
	sub.Status.LastUpdated = metav1.NewTime(now)
	if err := p.client.Status().Update(ctx, sub); err != nil {
		return client.IgnoreNotFound(err)
	}
	p.sub = sub
	for _, condition := range raised {
		p.event(sub, corev1.EventTypeWarning, cmp.Or(condition.Reason, string(condition.Type)), condition.Message)
	}
	return nil
}

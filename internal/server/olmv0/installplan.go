package olmv0

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

const generatedByAnnotation = "olm.generated-by"

var generatedName = regexp.MustCompile(`\binstall-[a-z0-9]{5}\b`)

// planFor returns a Subscription's latest plan, or else the one that made it as a dependency, or nil.
func planFor(sub *subscription, plans []*installPlan) *installPlan {
	own := slices.DeleteFunc(slices.Clone(plans), func(plan *installPlan) bool {
		return model.Terminating(plan) || !model.OwnedBy(plan, sub.UID) && plan.Name != sub.Annotations[generatedByAnnotation] || csvIn(plan, sub) == ""
	})
	if len(own) == 0 {
		return nil
	}
	return slices.MaxFunc(own, byGeneration)
}

// csvIn names the CSV that a plan has for a Subscription's package. plan may be nil.
func csvIn(plan *installPlan, sub *subscription) string {
	if plan != nil {
		for _, p := range model.ChoicesOf(plan) {
			if p.Package == sub.Spec.Package {
				return p.CSV
			}
		}
	}
	return ""
}

func unfinished(plan *installPlan) bool {
	return plan != nil && plan.Status.Phase != v1alpha1.InstallPlanPhaseComplete
}

// withdraw deletes a plan that has not begun, because what it stands for is no longer on offer.
func (p *subscriptionPass) withdraw(ctx context.Context) error {
	plan := p.plan
	if !unfinished(plan) || p.snapshot.CSV(p.id.Namespace, csvIn(plan, p.sub)) != nil {
		return nil
	}
	if plan.Spec.Approved && approvalOf(plan) == v1alpha1.ApprovalManual {
		p.event(p.sub, corev1.EventTypeWarning, "InstallPlanWithdrawn", fmt.Sprintf("what InstallPlan %s would do has changed since it was approved", plan.Name))
	}
	p.plan = nil
	return p.delete(ctx, plan)
}

// propose makes sure that a plan stands for the offer, and carries it out if it may.
func (p *subscriptionPass) propose(ctx context.Context, o *offer) error {
	if err := p.Confirm(ctx, v1alpha1.SchemeGroupVersion.WithResource("subscriptions"), p.sub, olm.VersionAnnotation); err != nil {
		return err
	}
	if !unfinished(p.plan) || !covers(p.plan, p.sub.GetInstallPlanApproval(), o.choices, codesOf(o.findings)) {
		if err := p.withdraw(ctx); err != nil {
			return err
		}
		if err := p.createPlan(ctx, o); err != nil {
			return err
		}
	}
	result := outcome{phase: v1alpha1.InstallPlanPhaseInstalling}
	blocking := o.findings.Blocking()
	if len(blocking) > 0 {
		p.report.set(conditionBlocked, string(blocking[0].Code), controller.Describe(blocking))
	} else if p.again = (time.Time{}); o.exclusion != nil {
		p.report.set(conditionBlocked, string(o.exclusion.Reason), o.exclusion.Message)
	}
	describe := func(status *v1alpha1.InstallPlanStatus) {
		status.Plan, status.Message = (&v1alpha1.InstallPlanStatus{Plan: o.steps}).DeepCopy().Plan, o.summary
		result.record(status, time.Now())
	}
	switch {
	case !p.plan.Spec.Approved:
		result.phase = v1alpha1.InstallPlanPhaseRequiresApproval
	case len(blocking) > 0:
		result = outcome{phase: v1alpha1.InstallPlanPhaseFailed, reason: v1alpha1.InstallPlanReasonComponentFailed, message: controller.Describe(blocking)}
	default:
		// Once its CSV exists nothing is on offer, so a run that is killed then could never list the steps.
		if len(p.plan.Status.Plan) == 0 {
			if err := p.updatePlan(ctx, describe); err != nil {
				return err
			}
		}
		if err := p.applyBundles(ctx, o); apierrors.IsInvalid(err) || apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) {
			p.lagging = true
			result = outcome{phase: v1alpha1.InstallPlanPhaseFailed, reason: v1alpha1.InstallPlanReasonComponentFailed, message: controller.Explain(err)}
		} else if err != nil {
			return err
		}
	}
	return p.updatePlan(ctx, describe)
}

// confirmPlans returns a conflict if the cache lacks a plan of the Subscription, as it may when the reply to its creation was lost.
func (p *subscriptionPass) confirmPlans(ctx context.Context) error {
	resource := v1alpha1.SchemeGroupVersion.WithResource("installplans")
	live, err := p.Kube.Metadata.Resource(resource).Namespace(p.id.Namespace).List(ctx, metav1.ListOptions{LabelSelector: operatorLabel(p.id)})
	if err != nil {
		return fmt.Errorf("list the InstallPlans: %w", err)
	}
	for _, plan := range live.Items {
		if model.OwnedBy(&plan, p.sub.UID) && plan.DeletionTimestamp == nil && !slices.ContainsFunc(p.plans, func(cached *installPlan) bool { return cached.UID == plan.UID }) {
			return apierrors.NewConflict(resource.GroupResource(), plan.Name, errors.New("the cache is behind"))
		}
	}
	return nil
}

func (p *subscriptionPass) createPlan(ctx context.Context, o *offer) error {
	if err := p.confirmPlans(ctx); err != nil {
		return err
	}
	approval := p.sub.GetInstallPlanApproval()
	plan := &installPlan{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.id.Namespace, GenerateName: "install-",
			Labels:          map[string]string{operatorLabel(p.id): ""},
			Annotations:     map[string]string{model.ChoicesAnnotation: model.JSON(o.choices), codesAnnotation: strings.Join(codesOf(o.findings), " "), approvalAnnotation: string(approval)},
			OwnerReferences: []metav1.OwnerReference{ownerRef(v1alpha1.SubscriptionKind, p.sub)},
		},
		Spec: v1alpha1.InstallPlanSpec{Approval: approval, Approved: approval == v1alpha1.ApprovalAutomatic, Generation: 1},
	}
	for _, picked := range slices.Backward(o.choices) {
		plan.Spec.ClusterServiceVersionNames = append(plan.Spec.ClusterServiceVersionNames, picked.CSV)
	}
	for _, other := range p.plans {
		plan.Spec.Generation = max(plan.Spec.Generation, other.Spec.Generation+1)
	}
	if err := p.client.Create(ctx, plan); err != nil {
		// Each try has another generated name, and a message that changed with it would bring the next at once.
		return errors.New("create an InstallPlan: " + generatedName.ReplaceAllString(err.Error(), plan.GenerateName))
	}
	p.plan = plan
	for _, old := range surplus(append(p.plans, plan)) {
		if err := p.delete(ctx, old); err != nil {
			return err
		}
	}
	return nil
}

// applyBundles creates the offer's CSVs, the Subscription's own last. The install of each does the rest.
func (p *subscriptionPass) applyBundles(ctx context.Context, o *offer) error {
	for i, c := range o.csvs {
		if i < len(o.csvs)-1 {
			if err := p.subscribe(ctx, o.choices[i], map[string]string{generatedByAnnotation: p.plan.Name}); err != nil {
				return err
			}
		}
		if err := p.evictCopy(ctx, c); err != nil {
			return err
		}
		made := c.DeepCopy()
		if err := p.client.Create(ctx, made); err != nil {
			return fmt.Errorf("create %s: %w", model.RefTo(kindCSV, c), err)
		}
		if i == len(o.csvs)-1 {
			p.newest = made
		}
	}
	return nil
}

// subscribe gives a dependency a Subscription of its own.
func (p *subscriptionPass) subscribe(ctx context.Context, picked model.Choice, annotations map[string]string) error {
	name := strings.ToLower(strings.Join([]string{picked.Package, picked.Channel, picked.Catalog.Name, picked.Catalog.Namespace}, "-"))
	return client.IgnoreAlreadyExists(p.client.Create(ctx, &subscription{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.id.Namespace, Name: strings.ReplaceAll(name, "_", "-"),
			Labels:      map[string]string{bundle.LabelManaged: "true", operatorLabel(release.ID{Namespace: p.id.Namespace, Name: picked.Package}): ""},
			Annotations: annotations,
		},
		Spec: &v1alpha1.SubscriptionSpec{
			CatalogSource: picked.Catalog.Name, CatalogSourceNamespace: picked.Catalog.Namespace, Package: picked.Package,
			Channel: picked.Channel, StartingCSV: picked.CSV, InstallPlanApproval: p.sub.GetInstallPlanApproval(),
		},
	}))
}

// follow brings the status of a plan whose CSVs exist up to date with theirs.
func (p *subscriptionPass) follow(ctx context.Context) error {
	result := outcome{phase: v1alpha1.InstallPlanPhaseComplete, applied: true}
	for _, picked := range model.ChoicesOf(p.plan) {
		if c := p.snapshot.CSV(p.id.Namespace, picked.CSV); c != nil {
			result = result.and(outcomeOf(c))
		}
	}
	return p.updatePlan(ctx, func(status *v1alpha1.InstallPlanStatus) { result.record(status, time.Now()) })
}

func (p *subscriptionPass) updatePlan(ctx context.Context, edit func(*v1alpha1.InstallPlanStatus)) error {
	plan := p.plan.DeepCopy()
	edit(&plan.Status)
	plan.Status.CatalogSources = []string{}
	for _, picked := range model.ChoicesOf(plan) {
		plan.EnsureCatalogSource(picked.Catalog.Name)
	}
	if id := p.scope.Account(); id != nil && unfinished(p.plan) {
		plan.Status.AttenuatedServiceAccountRef = &corev1.ObjectReference{APIVersion: "v1", Kind: "ServiceAccount", Namespace: id.Namespace, Name: id.Name}
	}
	if equality.Semantic.DeepEqual(plan.Status, p.plan.Status) {
		return nil
	}
	if err := p.client.Status().Update(ctx, plan); err != nil {
		return err
	}
	p.plan = plan
	return nil
}

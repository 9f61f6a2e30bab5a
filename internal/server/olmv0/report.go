package olmv0

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

type (
	condition     = v1alpha1.SubscriptionCondition
	conditionType = v1alpha1.SubscriptionConditionType
)

// The conditions that say what OLM leaves unsaid.
const (
	conditionBlocked conditionType = olm.ConditionBlocked
	conditionHeld    conditionType = olm.ConditionHeld
	conditionPolled  conditionType = olm.ConditionPolled

	reasonUnsatisfiable = "ConstraintsNotSatisfiable"
	// pollsNotedEvery spares every Subscription a write at each poll that finds nothing.
	pollsNotedEvery = 30 * time.Minute
)

// report is the conditions that a Subscription should have.
type report map[conditionType]condition

func (r report) set(kind conditionType, reason, message string) {
	r[kind] = condition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message}
}

// keep carries over conditions about which nothing new is known.
func (r report) keep(sub *subscription, kinds ...conditionType) {
	for _, c := range sub.Status.Conditions {
		if _, said := r[c.Type]; !said && slices.Contains(kinds, c.Type) {
			r[c.Type] = c
		}
	}
}

// applyTo replaces a status's conditions, and returns the troubles that are new.
func (r report) applyTo(status *v1alpha1.SubscriptionStatus, now time.Time) (raised []condition) {
	var all []condition
	for _, kind := range slices.Sorted(maps.Keys(r)) {
		c, was := r[kind], status.GetCondition(kind)
		if c.LastTransitionTime = was.LastTransitionTime; c.Status != was.Status {
			c.LastTransitionTime = new(metav1.NewTime(now))
		}
		trouble := slices.Contains([]conditionType{conditionBlocked, conditionHeld, v1alpha1.SubscriptionResolutionFailed, v1alpha1.SubscriptionBundleUnpackFailed}, kind)
		if trouble && (c.Status != was.Status || c.Reason != was.Reason) {
			raised = append(raised, c)
		}
		all = append(all, c)
	}
	// Scripts read the catalogs' condition as the first.
	i := slices.IndexFunc(all, func(c condition) bool { return c.Type == v1alpha1.SubscriptionCatalogSourcesUnhealthy })
	if i > 0 {
		all = slices.Concat(all[i:i+1], all[:i], all[i+1:])
	}
	status.Conditions = all
	return raised
}

// healthOf keeps the last word on a catalog that is still being read.
func healthOf(was []v1alpha1.SubscriptionCatalogHealth, sources []*source, now time.Time) []v1alpha1.SubscriptionCatalogHealth {
	var all []v1alpha1.SubscriptionCatalogHealth
	for _, s := range sources {
		health := v1alpha1.SubscriptionCatalogHealth{Healthy: s.Healthy() || s.loading(), LastUpdated: new(metav1.NewTime(now)), CatalogSourceRef: &corev1.ObjectReference{
			APIVersion: v1alpha1.CatalogSourceCRDAPIVersion, Kind: v1alpha1.CatalogSourceKind, Namespace: s.id().Namespace, Name: s.id().Name, UID: s.uid,
		}}
		for _, known := range was {
			if known.CatalogSourceRef != nil && known.CatalogSourceRef.UID == s.uid && (s.loading() || known.Healthy == health.Healthy) {
				health = known
			}
		}
		all = append(all, health)
	}
	return all
}

func (r report) onCatalogs(sub *subscription, sources []*source, named *source, now time.Time) {
	was, health := sub.Status.CatalogHealth, healthOf(sub.Status.CatalogHealth, sources, now)
	var troubles []string
	if named == nil {
		troubles = append(troubles, fmt.Sprintf("targeted catalogsource %s/%s missing: it must be in this namespace or the global one",
			sub.Spec.CatalogSourceNamespace, sub.Spec.CatalogSource))
	}
	for i, s := range sources {
		if !health[i].Healthy && s.loading() {
			r.keep(sub, v1alpha1.SubscriptionCatalogSourcesUnhealthy, conditionPolled)
			return
		}
		if !health[i].Healthy {
			troubles = append(troubles, fmt.Sprintf("catalogsource %s is unhealthy, and only its own packages wait. Its status says why", s.id()))
		}
	}
	c := condition{
		Type: v1alpha1.SubscriptionCatalogSourcesUnhealthy, Status: corev1.ConditionFalse,
		Reason: v1alpha1.AllCatalogSourcesHealthy, Message: "all available catalogsources are healthy",
	}
	if len(troubles) > 0 {
		c.Status, c.Reason, c.Message = corev1.ConditionTrue, v1alpha1.UnhealthyCatalogSourceFound, strings.Join(troubles, "; ")
	}
	switch {
	case len(sources) == 0:
		c.Reason = v1alpha1.NoCatalogSourcesFound
	case len(was) == 0:
	case len(health) > len(was):
		c.Reason = v1alpha1.CatalogSourcesAdded
	case len(health) < len(was):
		c.Reason = v1alpha1.CatalogSourcesDeleted
	case !slices.EqualFunc(was, health, func(a, b v1alpha1.SubscriptionCatalogHealth) bool { return a.CatalogSourceRef != nil && a.Equals(b) }):
		c.Reason = v1alpha1.CatalogSourcesUpdated
	}
	r[c.Type] = c
	r.onPoll(sub, named)
}

func (r report) onPoll(sub *subscription, named *source) {
	if named == nil {
		return
	}
	if named.Content == nil {
		r.keep(sub, conditionPolled)
		return
	}
	was := sub.Status.GetCondition(conditionPolled)
	message := func(polled time.Time) string {
		return fmt.Sprintf("catalogsource %s had content %s when it was polled at %s", named.id(), named.Content.Digest, polled.UTC().Format(time.RFC3339))
	}
	// A recent condition that is still true spares a write.
	if noted := was.LastHeartbeatTime; noted != nil && was.Message == message(noted.Time) && named.Polled.Sub(noted.Time) < pollsNotedEvery {
		r.keep(sub, conditionPolled)
		return
	}
	r[conditionPolled] = condition{
		Type: conditionPolled, Status: corev1.ConditionTrue, Reason: "Polled",
		Message: message(named.Polled), LastHeartbeatTime: new(metav1.NewTime(named.Polled)),
	}
}

// onPlan takes a plan that may be nil.
func (r report) onPlan(plan *installPlan) {
	if !unfinished(plan) {
		return
	}
	installed := plan.Status.GetCondition(v1alpha1.InstallPlanInstalled)
	switch phase := plan.Status.Phase; phase {
	case v1alpha1.InstallPlanPhaseFailed:
		r.set(v1alpha1.SubscriptionInstallPlanFailed, cmp.Or(string(installed.Reason), v1alpha1.InstallPlanFailed), installed.Message)
	case v1alpha1.InstallPlanPhaseRequiresApproval:
		r.set(v1alpha1.SubscriptionInstallPlanPending, string(phase), fmt.Sprintf("InstallPlan %s awaits approval. To see and approve it: davit approve -n %s", plan.Name, plan.Namespace))
	default:
		r.set(v1alpha1.SubscriptionInstallPlanPending, cmp.Or(string(phase), v1alpha1.InstallPlanNotYetReconciled), installed.Message)
	}
}

func (r report) onDeprecations(sub *subscription, installed *csv, offered *catalog.Package) {
	if installed == nil {
		return
	}
	if offered == nil {
		r.keep(sub, v1alpha1.SubscriptionDeprecated, v1alpha1.SubscriptionPackageDeprecated, v1alpha1.SubscriptionChannelDeprecated, v1alpha1.SubscriptionBundleDeprecated)
		return
	}
	var all []string
	note := func(kind conditionType, subject, notice string) {
		if notice != "" {
			all = append(all, subject+": "+notice)
			r.set(kind, "", subject+": "+notice)
			r.set(v1alpha1.SubscriptionDeprecated, "", strings.Join(all, "; "))
		}
	}
	note(v1alpha1.SubscriptionPackageDeprecated, "olm.package/"+offered.Name, offered.Deprecation)
	if channel := offered.Channel(sub.Spec.Channel); channel != nil {
		note(v1alpha1.SubscriptionChannelDeprecated, "olm.channel/"+channel.Name, channel.Deprecation)
	}
	if b := offered.Bundle(installed.Name); b != nil {
		note(v1alpha1.SubscriptionBundleDeprecated, "olm.bundle/"+b.Name, b.Deprecation)
	}
}

// noteProgress sets a Subscription's state from its newest CSV and its latest plan, either of which may be nil.
func noteProgress(sub *subscription, newest *csv, plan *installPlan, failsForward bool) {
	status := &sub.Status
	referred := plan != nil && status.InstallPlanRef != nil && status.InstallPlanRef.Name == plan.Name
	status.State, status.CurrentCSV, status.InstallPlanRef, status.Install, status.InstallPlanGeneration = "", "", nil, nil, 0
	if newest != nil {
		status.State, status.CurrentCSV, status.InstalledCSV = v1alpha1.SubscriptionStateAtLatest, newest.Name, newest.Name
	}
	if plan == nil || newest == nil && !referred && !unfinished(plan) {
		return
	}
	status.InstallPlanRef = &corev1.ObjectReference{
		APIVersion: v1alpha1.InstallPlanAPIVersion, Kind: v1alpha1.InstallPlanKind, Namespace: plan.Namespace, Name: plan.Name, UID: plan.UID,
	}
	status.Install, status.InstallPlanGeneration = v1alpha1.NewInstallPlanReference(status.InstallPlanRef), plan.Spec.Generation
	if planned := csvIn(plan, sub); planned != status.CurrentCSV && (newest == nil || unfinished(plan)) {
		status.State, status.CurrentCSV = v1alpha1.SubscriptionStateUpgradePending, planned
	}
	if failsForward && plan.Status.Phase == v1alpha1.InstallPlanPhaseFailed {
		status.State = v1alpha1.SubscriptionStateFailed
	}
}

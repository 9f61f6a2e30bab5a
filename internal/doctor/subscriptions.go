package doctor

import (
	"cmp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// channel is the Subscription's channel as the package server shows it, or nil.
func (s *subscription) channel() *packageChannel {
	if s.offer == nil {
		return nil
	}
	name := cmp.Or(s.Spec.Channel, s.offer.Status.DefaultChannel)
	return first(s.offer.Status.Channels, func(c *packageChannel) bool { return c != nil && c.Name == name })
}

// failure is the condition that says why the Subscription gets no further, or nil.
func (s *subscription) failure() *metav1.Condition {
	return cmp.Or(s.says(v1alpha1.SubscriptionResolutionFailed), s.says(v1alpha1.SubscriptionBundleUnpackFailed), s.says(olm.ConditionBlocked))
}

func (s *Snapshot) csvOf(sub *subscription) *csv { return first(s.csvs, sub.refersTo) }

func (s *Snapshot) sourceOf(sub *subscription) *catalogSource {
	return first(s.catalogSources, func(c *catalogSource) bool { return c.ref == sub.catalog() })
}

func (s *Snapshot) subscriptionOf(c *csv) *subscription {
	return first(s.subscriptions, func(sub *subscription) bool { return sub.refersTo(c) })
}

// leaving reports whether a CSV is being replaced or deleted.
func (s *Snapshot) leaving(c *csv) bool {
	return c.DeletionTimestamp != nil || slices.ContainsFunc(s.csvs, func(next *csv) bool {
		return next != c && next.Namespace == c.Namespace && next.Spec.Replaces == c.Name
	})
}

func (e *exam) checkSubscriptions() {
	for _, s := range e.subscriptions {
		if s.Spec.InstallPlanApproval != string(v1alpha1.ApprovalManual) && !isExact(s.Annotations[olm.VersionAnnotation]) {
			e.report(AutomaticUpgrades, s.ref, V0, "%s is upgraded whenever its channel gains a version", s.Spec.Name).
				fix("To review each upgrade first, make approval manual.").run(patchSpec(s.ref, fields{"installPlanApproval": v1alpha1.ApprovalManual}))
		}
		e.checkSource(s)
		if failure := s.failure(); failure != nil {
			e.reportFailure(s, failure)
		} else if s.Status.State == "" && len(s.Status.Conditions) == 0 && e.overdue(s.CreationTimestamp.Time) {
			f := e.report(SubscriptionFailing, s.ref, V0, "no controller has looked at it in %s", e.since(s.CreationTimestamp.Time))
			e.afterControllers(f.fix(startController), "catalog-operator", olm.Controller)
		}
	}
}

func (e *exam) reportFailure(s *subscription, failure *metav1.Condition) {
	f := e.report(SubscriptionFailing, s.ref, V0, "%s", explained(failure.Reason, failure.Message)).
		fix(removeCause).look(kubectl("describe", s.ref)).afterGroups()
	// Upstream resolves a namespace as a whole, and gives each Subscription the failure of any.
	for _, other := range e.subscriptions {
		if other == s || other.Namespace == s.Namespace && other.failure() != nil && other.failure().Message == failure.Message {
			f.after(other.ref, CatalogMissing, CopiedCSVInTheWay).after(other.catalog(), CatalogUnreachable)
		}
	}
	for _, c := range e.catalogSources {
		if strings.Contains(failure.Message, c.Name) && failure.Reason == "ErrorPreventedResolution" {
			f.after(c.ref, CatalogUnreachable)
		}
	}
	for _, c := range e.csvs {
		if blocks(c, s) {
			f.after(c.ref, CSVOrphaned)
		}
	}
	if failure.Type == olm.ConditionBlocked {
		// It repeats the trouble of its plan or its CSV, if either has any.
		f.after(s.ref, CSVMissing, olm.HoldRetry.Code()).after(v0Ref(v1alpha1.InstallPlanKind, s.Namespace, s.Status.InstallPlanRef.Name), InstallPlanFailed).
			after(v0Ref(kindCSV, s.Namespace, s.Status.CurrentCSV), bundle.WatchUnsupported, CSVFailing, UninstallBlocked)
	}
}

func (e *exam) checkSource(s *subscription) {
	exists := e.sourceOf(s) != nil
	// Only the controller knows which namespace is the global one.
	visible := slices.Contains(s.Status.CatalogHealth, catalogHealth{release.ID{Namespace: s.Spec.SourceNamespace, Name: s.Spec.Source}})
	hidden := !visible && s.says(v1alpha1.SubscriptionCatalogSourcesUnhealthy) != nil &&
		s.Spec.SourceNamespace != s.Namespace && !olm.IsGlobal(s.Spec.SourceNamespace)
	if !e.saw(s.Spec.SourceNamespace, v1alpha1.CatalogSourceKind) || exists && !hidden {
		return
	}
	f := e.report(CatalogMissing, s.ref, V0, "there is no CatalogSource %s in namespace %s", s.Spec.Source, s.Spec.SourceNamespace)
	if exists {
		f.Cause = s.catalog().String() + " is neither in this namespace nor in the global one, so it cannot be used here"
	}
	namesake := first(e.catalogSources, func(c *catalogSource) bool {
		return c.Name == s.Spec.Source && (c.Namespace == s.Namespace || olm.IsGlobal(c.Namespace))
	})
	if namesake == nil {
		f.fix("Create it in this namespace or the global one, and name that in spec.sourceNamespace; or name another in spec.source.").look(command("kubectl", "get", "catalogsources."+groupV0, "-A"))
		return
	}
	f.fix("Name the one in namespace %s.", namesake.Namespace).run(patchSpec(s.ref, fields{"sourceNamespace": namesake.Namespace}))
}

func (e *exam) checkPlans() {
	for _, p := range e.plans {
		current := first(e.subscriptions, func(s *subscription) bool {
			return s.Namespace == p.Namespace && s.Status.InstallPlanRef.Name == p.Name
		})
		owner := first(e.subscriptions, func(s *subscription) bool { return model.OwnedBy(p, s.UID) })
		if current == nil && owner != nil && owner.Status.InstallPlanRef.Name != "" {
			continue // A later plan has taken its place.
		}
		switch phase := p.Status.Phase; {
		case phase == v1alpha1.InstallPlanPhaseRequiresApproval && !p.Spec.Approved:
			e.reportWaitingPlan(p, owner)
		case phase == v1alpha1.InstallPlanPhaseFailed && current != nil:
			e.reportFailedPlan(p, current)
		case phase == v1alpha1.InstallPlanPhaseComplete && current != nil:
			e.checkStranded(p)
		}
	}
}

// reportWaitingPlan takes the Subscription that owns the plan, which may be nil.
func (e *exam) reportWaitingPlan(p *installPlan, owner *subscription) {
	f := e.report(ApprovalAwaited, p.ref, V0, "it has waited %s for approval to install %s", e.since(p.CreationTimestamp.Time), prose.Some(p.Spec.ClusterServiceVersionNames, namesShown))
	approve := patchSpec(p.ref, fields{"approved": true})
	if owner != nil && e.onlyWaiting(p) {
		approve = davit("approve", release.ID{Namespace: p.Namespace, Name: owner.Name})
	}
	switch {
	case owner != nil && owner.says(olm.ConditionBlocked) != nil:
		blocked := owner.says(olm.ConditionBlocked)
		f.fix("Approving it is not advised, because it would meet %s", explained(blocked.Reason, blocked.Message))
	case owner == nil || owner.servedByDavit() || owner.Status.InstalledCSV == "":
		f.fix("Approve it, if that is wanted.").run(approve)
	default:
		// Upstream does not check that an upgrade keeps the stored values.
		f.fix("Upstream OLM would upgrade whatever that does to stored objects.").advise("Approving it", "This upgrade harms none, so approve it if that is wanted.", approve).
			given(replacementBy(e.freshInstall(owner, owner.Status.CurrentCSV), false))
	}
}

// onlyWaiting reports whether no other plan of the namespace waits. Upstream's
// plans belong to all its Subscriptions, so only then does one of those name a plan.
func (e *exam) onlyWaiting(p *installPlan) bool {
	return !slices.ContainsFunc(e.plans, func(other *installPlan) bool {
		return other != p && other.Namespace == p.Namespace && other.Status.Phase == v1alpha1.InstallPlanPhaseRequiresApproval
	})
}

func (e *exam) reportFailedPlan(p *installPlan, s *subscription) {
	cause := explained("", p.Status.Message)
	if c := meta.FindStatusCondition(p.Status.Conditions, string(v1alpha1.InstallPlanInstalled)); c != nil {
		cause = explained(c.Reason, c.Message)
	}
	f := e.report(InstallPlanFailed, p.ref, V0, "%s", cause).afterGroups().fix(removeCause)
	// Only davit's controller sets these conditions, and it tries a failed plan again.
	if !s.servedByDavit() && s.says(olm.ConditionBlocked) == nil {
		f.fix("Remove that cause. Upstream OLM never retries a failed plan.").advise("Deleting the plan", "So delete the plan, and a new one is made.", remove(p.ref))
	}
	e.afterMentioned(f, cause)
}

// checkStranded finds a Subscription whose plan is done and whose CSV is gone. It is not resolved again while the plan exists.
func (e *exam) checkStranded(p *installPlan) {
	for _, s := range e.subscriptions {
		if s.Namespace == p.Namespace && s.Status.InstallPlanRef.Name == p.Name && s.Status.State == v1alpha1.SubscriptionStateUpgradePending &&
			e.saw(s.Namespace, kindCSV) && e.csvOf(s) == nil {
			e.report(CSVMissing, s.ref, V0, "its InstallPlan %s is complete, and ClusterServiceVersion %s is gone", p.Name, s.Status.CurrentCSV).
				advise("Deleting the plan", "Delete the plan, so that the operator is installed again.", remove(p.ref)).after(s.ref, CopiedCSVInTheWay)
		}
	}
}

// blocks reports whether a CSV, were it an orphan, would be in a Subscription's way.
func blocks(c *csv, s *subscription) bool {
	if c.Namespace != s.Namespace {
		return false
	}
	failure := s.failure()
	return c.pkg == s.Spec.Name && s.Status.InstalledCSV == "" ||
		failure != nil && strings.Contains(failure.Message, "clusterserviceversion "+c.Name+" exists")
}

func (e *exam) checkCSVs() {
	for _, c := range e.csvs {
		if e.leaving(c) {
			continue
		}
		// Upstream installs its own package server as a bare CSV.
		if e.saw(c.Namespace, v1alpha1.SubscriptionKind) && e.subscriptionOf(c) == nil && c.Name != "packageserver" {
			e.reportOrphan(c)
		}
		began := cmp.Or(c.Status.LastTransitionTime, c.CreationTimestamp).Time
		if phase := c.Status.Phase; phase == v1alpha1.CSVPhaseSucceeded || phase != v1alpha1.CSVPhaseFailed && !e.overdue(began) {
			continue
		}
		f := e.report(CSVFailing, c.ref, V0, "it has been %s for %s: %s", cmp.Or(c.Status.Phase, "without a phase"), e.since(began), explained(c.Status.Reason, c.Status.Message)).
			fix(removeCause).look(kubectl("describe", c.ref)).afterGroups().after(c.ref, bundle.WatchUnsupported)
		e.afterMentioned(f, c.Status.Message)
		f.after(c.ref, olm.HoldRetry.Code())
		if s := e.subscriptionOf(c); s != nil {
			f.after(s.ref, olm.HoldRetry.Code())
		}
		for _, d := range c.Spec.Install.Spec.Deployments {
			f.afterWorkload(deploymentRef(c.Namespace, d.Name))
		}
		for _, owned := range c.Spec.CustomResourceDefinitions.Owned {
			if f.after(release.CRDRef(owned.Name), migrate.CRDTerminating); strings.HasSuffix(c.Status.Reason, "OwnerConflict") {
				f.after(release.CRDRef(owned.Name), CRDClaimedTwice)
			}
		}
		for _, s := range e.apiServices {
			if s.Labels[labelV0Owner] == c.Name {
				f.after(s.ref, APIServiceUnavailable)
			}
		}
		if c.Status.Phase == v1alpha1.CSVPhaseNone {
			e.afterControllers(f.fix(startController), "olm-operator", olm.Controller)
		}
	}
}

func (e *exam) reportOrphan(c *csv) {
	blocked := first(e.subscriptions, func(s *subscription) bool { return blocks(c, s) })
	if blocked == nil {
		f := e.report(CSVOrphaned, c.ref, V0, "no Subscription refers to it, so it is never upgraded").
			fix("If it should be, subscribe to its package.")
		f.Severity = finding.Note
		return
	}
	f := e.report(CSVOrphaned, c.ref, V0, "no Subscription refers to it, and it keeps Subscription %s from being resolved", blocked.Name).
		fix("Remove one of the two.")
	if blocked.Spec.InstallPlanApproval == string(v1alpha1.ApprovalManual) {
		f.also("The Subscription installs nothing until its plan is approved.")
	}
	f.advise("Deleting the CSV", "If the CSV goes, its operator stops until the Subscription has installed its own; CRDs and their objects stay.", remove(c.ref))
	if c.Status.Phase != v1alpha1.CSVPhaseNone {
		// Its operator may be running.
		f.given(replacementBy(e.freshInstall(blocked, blocked.Spec.StartingCSV), false))
	}
}

func (e *exam) checkCopies() {
	for ref, namespaces := range e.copies {
		original := first(e.csvs, func(c *csv) bool { return c.ref == ref })
		if original == nil {
			if e.saw(ref.Namespace, kindCSV) {
				e.reportStaleCopies(ref, namespaces)
			}
			continue
		}
		for _, s := range e.subscriptions {
			if s.Spec.Name == original.pkg && slices.Contains(namespaces, s.Namespace) && e.csvOf(s) == nil {
				e.report(CopiedCSVInTheWay, s.ref, V0, "%s is installed in namespace %s and already watches this one; the CSV here is only its copy", ref.Name, ref.Namespace).
					fix("A deleted copy would come back.").advise("Deleting the Subscription", "Delete this Subscription, since that operator serves the namespace.", remove(s.ref))
			}
		}
	}
}

func (e *exam) reportStaleCopies(original release.Ref, namespaces []string) {
	slices.Sort(namespaces)
	blocked := first(e.subscriptions, func(s *subscription) bool {
		return slices.Contains(namespaces, s.Namespace) && (s.Status.CurrentCSV == original.Name || strings.HasPrefix(original.Name, s.Spec.Name+".")) && e.csvOf(s) == nil
	})
	at, effect, severity := namespaces[0], "", finding.Warning
	if blocked != nil {
		at, effect, severity = blocked.Namespace, ", and it is in the way of Subscription "+blocked.Name, finding.Blocking
	}
	var copies []release.Ref
	for _, namespace := range namespaces {
		copies = append(copies, v0Ref(kindCSV, namespace, original.Name))
	}
	removal := command("kubectl", "delete", "clusterserviceversions."+groupV0, "-A", "-l", v1alpha1.CopiedLabelKey+"="+original.Namespace, "--field-selector", "metadata.name="+original.Name)
	f := e.report(CopiedCSVInTheWay, v0Ref(kindCSV, at, original.Name), V0, "it is a copy whose original in namespace %s is gone%s", original.Namespace, effect).
		fix("The copies are in %s.", prose.Some(namespaces, namesShown)).advise("Deleting them", "Delete them.", removal.deleting(copies...))
	f.Severity = severity
}

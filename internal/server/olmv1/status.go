package olmv1

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/rights"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// outcome is what a pass has to say.
type outcome struct {
	// findings is those from before the plan, and progress has the plan's.
	findings finding.List
	progress controller.Progress
	err      error
	// awaited is what must come before a plan.
	awaited string
	// installed is what was last applied, and offered its package as a catalog has it. Either may be nil.
	installed *api.BundleIdentity
	offered   *catalog.Package
	// began is the start of an unfinished rollout, and again when a wait ends by itself. Either may be zero.
	began, again time.Time
	// silent leaves the status as it is.
	silent bool
}

func progressOf(e *extension) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(e.Status.Conditions, api.TypeProgressing), &metav1.Condition{})
}

// reported is true once the status speaks of the present spec.
func reported(e *extension) bool { return progressOf(e).ObservedGeneration == e.Generation }

func unsettled(e *extension) bool { return !reported(e) || progressOf(e).Reason != api.ReasonSucceeded }

// noteDeprecations takes the package from the chosen bundle's catalog, else from the first that has it.
func (p *pass) noteDeprecations(ctx context.Context, s *selection, result resolve.Result) {
	from := s.readable
	if n := len(result.Steps); n > 0 && result.Steps[n-1].Catalog >= 0 {
		from = from[result.Steps[n-1].Catalog:]
	}
	for _, c := range from {
		if offered, err := c.Package(ctx, p.id.Name); err == nil {
			p.offered = offered
			return
		}
	}
}

// deadline is zero if the extension has none, or nothing is rolling out.
func (o outcome) deadline(e *extension) time.Time {
	if o.began.IsZero() || e.Spec.ProgressDeadlineMinutes == 0 || o.progress.Stage == controller.Done {
		return time.Time{}
	}
	return o.began.Add(time.Duration(e.Spec.ProgressDeadlineMinutes) * time.Minute)
}

func (o outcome) statusOf(e *extension, now time.Time) api.ExtensionStatus {
	status := *e.Status.DeepCopy()
	is := conditions{&status.Conditions, e.Generation}
	state, reason, message := o.progressing(e, now)
	is.set(api.TypeProgressing, state, reason, message)
	switch status.Install = nil; {
	case o.installed != nil:
		status.Install = &api.InstallStatus{Bundle: *o.installed}
		is.set(api.TypeInstalled, metav1.ConditionTrue, api.ReasonSucceeded, "Installed bundle "+o.installed.Name)
	case reason == api.ReasonRollingOut:
		is.set(api.TypeInstalled, metav1.ConditionFalse, api.ReasonAbsent, "No bundle is installed yet")
	default:
		is.set(api.TypeInstalled, metav1.ConditionFalse, api.ReasonFailed, "No bundle is installed; the condition Progressing says why")
	}
	o.setDeprecations(is, e)
	return status
}

func (o outcome) progressing(e *extension, now time.Time) (state metav1.ConditionStatus, reason, message string) {
	found := slices.Concat(o.findings, o.progress.Findings).Sorted()
	blocking, waits := found.Blocking(), o.progress.Message(e.InstallID())
	switch deadline := o.deadline(e); {
	case blocking.Has(model.ConfigInvalid) || blocking.Has(bundle.WatchUnsupported):
		return metav1.ConditionFalse, api.ReasonInvalidConfiguration, describe(blocking)
	case slices.ContainsFunc(blocking, needsDecision):
		return metav1.ConditionFalse, api.ReasonBlocked, describe(blocking)
	case len(blocking) > 0:
		return metav1.ConditionTrue, api.ReasonRetrying, describe(blocking)
	case o.err != nil:
		return metav1.ConditionTrue, api.ReasonRetrying, controller.Explain(o.err)
	case !deadline.IsZero() && !now.Before(deadline):
		return metav1.ConditionFalse, api.ReasonDeadlineExceeded, fmt.Sprintf("Not rolled out within %d minutes: %s", e.Spec.ProgressDeadlineMinutes, waits)
	case o.progress.Stage == controller.Failed:
		return metav1.ConditionTrue, api.ReasonRetrying, waits
	case o.awaited != "" || o.progress.Stage != controller.Done:
		return metav1.ConditionTrue, api.ReasonRollingOut, olm.Clip(strings.TrimSpace(o.awaited + "\n" + waits))
	}
	// These apply for as long as the install does. Others are seen only by the plan that renders.
	notes := slices.DeleteFunc(found, func(f finding.Finding) bool {
		return f.Code != resolve.OlderVersionChosen && f.Code != plan.OptionalKindSkipped
	})
	return metav1.ConditionTrue, api.ReasonSucceeded, strings.TrimSpace("Desired state reached\n" + describe(notes))
}

// needsDecision is true of what only another version, a waiver or the owner's consent can fix. A catalog may yet gain an edge.
func needsDecision(f finding.Finding) bool {
	waivable := f.Remedy.Has(remedy.Allow) && f.Code != resolve.UpgradeEdgeMissing
	return f.LosesData || olm.IsHold(f) || f.Code == InstalledElsewhere || waivable || f.Code == bundle.BundleInvalid
}

// describe allows the list of missing rights nearly all the room that a condition has.
func describe(found finding.List) string {
	const limit = 24_000
	i := slices.IndexFunc(found, func(f finding.Finding) bool { return f.Code == rights.Missing })
	if i < 0 {
		return controller.Describe(found)
	}
	missing := found[i]
	missing.Cause = prose.Clip(missing.Cause, limit)
	return strings.TrimSpace(missing.String() + "\n" + controller.Describe(slices.Delete(slices.Clone(found), i, i+1)))
}

func (o outcome) setDeprecations(is conditions, e *extension) {
	var ofPackage, ofBundle string
	var ofChannels []string
	if p := o.offered; p != nil {
		ofPackage = p.Deprecation
		for _, c := range p.Channels {
			if wanted := e.Spec.Source.Catalog.Channels; c.Deprecation != "" && (len(wanted) == 0 || slices.Contains(wanted, c.Name)) {
				ofChannels = append(ofChannels, c.Deprecation)
			}
		}
		if o.installed != nil && p.Bundle(o.installed.Name) != nil {
			ofBundle = p.Bundle(o.installed.Name).Deprecation
		}
	}
	set := func(kind string, notices ...string) {
		switch notice := strings.Join(slices.DeleteFunc(notices, func(n string) bool { return n == "" }), "\n"); {
		case kind == api.TypeBundleDeprecated && o.installed == nil:
			is.set(kind, metav1.ConditionUnknown, api.ReasonAbsent, "No bundle is installed")
		case o.offered == nil:
			is.set(kind, metav1.ConditionUnknown, api.ReasonDeprecationUnknown, "No catalog has been read for the package")
		case notice == "":
			is.set(kind, metav1.ConditionFalse, api.ReasonNotDeprecated, "Not deprecated")
		default:
			is.set(kind, metav1.ConditionTrue, api.ReasonDeprecated, olm.Clip(notice))
		}
	}
	set(api.TypeDeprecated, slices.Concat([]string{ofPackage}, ofChannels, []string{ofBundle})...)
	set(api.TypePackageDeprecated, ofPackage)
	set(api.TypeChannelDeprecated, ofChannels...)
	set(api.TypeBundleDeprecated, ofBundle)
}

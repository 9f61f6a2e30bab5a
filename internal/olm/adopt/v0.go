package adopt

import (
	"context"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
)

// isPackageServer is true of the CSV through which upstream runs a part of itself.
func isPackageServer(namespace, name string) bool {
	return name == packageServer && slices.Contains(controllers(), release.ID{Namespace: namespace, Name: olmOperator})
}

func (s *survey) surveyV0(ctx context.Context) error {
	namespaces, err := all[corev1.Namespace](ctx, s, release.NamespaceRef("").GroupKind(), "")
	if err != nil {
		return err
	}
	groups, err := all[operatorsv1.OperatorGroup](ctx, s, groupKind, "")
	if err != nil {
		return err
	}
	csvs, err := all[v1alpha1.ClusterServiceVersion](ctx, s, csvKind, notCopied)
	if err != nil {
		return err
	}
	subs, err := all[v1alpha1.Subscription](ctx, s, subscriptionKind, "")
	if err != nil {
		return err
	}
	csvs = slices.DeleteFunc(csvs, func(c *v1alpha1.ClusterServiceVersion) bool { return isPackageServer(c.Namespace, c.Name) })
	for _, c := range csvs {
		s.guardDeletion(model.RefTo(kindCSV, c), model.Terminating(c) && c.Annotations[model.InstallAnnotation] == "")
	}
	for _, f := range model.Survey(namespaces, groups, csvs, subs) {
		subs = slices.DeleteFunc(subs, func(sub *v1alpha1.Subscription) bool { return sub == f.Subscription })
		if err := s.addV0(ctx, f); err != nil {
			return err
		}
	}
	for _, sub := range subs {
		o := &Operator{ID: model.InstallFor(sub), API: "v0"}
		subscribe(o, sub)
		s.operators = append(s.operators, o)
	}
	return nil
}

// subscribe holds what a Subscription would do by itself. A Manual one asks in any case.
func subscribe(o *Operator, sub *v1alpha1.Subscription) {
	o.handle = model.RefTo(v1alpha1.SubscriptionKind, sub)
	if sub.GetInstallPlanApproval() == v1alpha1.ApprovalManual {
		return
	}
	var cause string
	if status := sub.Status; status.CurrentCSV != "" && status.CurrentCSV != status.InstalledCSV {
		cause = olm.UpgradeCause(status.InstalledCSV, status.CurrentCSV)
	}
	o.note(o.handle, map[string]string{string(olm.HoldUpgrade): cause})
}

func (s *survey) addV0(ctx context.Context, f *model.Found) error {
	if done, err := s.recorded(ctx, f.ID); done || err != nil {
		return err
	}
	if f.Replaces != "" {
		s.findings = append(s.findings, UpgradeUnderWay.On(model.RefTo(kindCSV, f.CSV).String(), "has not finished replacing %s", f.Replaces).
			WithFix("Let upstream finish, or delete this CSV while upstream runs."))
		return nil
	}
	objects, err := s.gather(ctx, f.ID, func(e entry) bool { return f.Has(e.Ref, e.meta) })
	if err != nil {
		return err
	}
	found, rendered, err := f.Releases(objects)
	if err != nil {
		return err
	}
	o := &Operator{ID: f.ID, API: "v0", Version: found.Version, Objects: len(objects), handle: found.Manager.Ref, found: found}
	s.operators = append(s.operators, o)
	o.note(o.handle, f.Annotations())
	if f.Subscription != nil {
		subscribe(o, f.Subscription)
	}
	if o.hold(olm.HoldRetry, f.Unrest); rendered == nil {
		return nil
	}
	return s.judge(ctx, o, rendered, f.Account)
}

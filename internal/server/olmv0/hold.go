package olmv0

import (
	"context"
	"slices"

	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// hold says why a CSV cannot be installed now, or is nil. replacing is the CSV
// whose place it would take, if any. It notes the requirements in the CSV's status.
func (p *installPass) hold(ctx context.Context, c, replacing *csv) (*model.State, error) {
	if trouble := p.snapshot.Exclusion(c); trouble != nil {
		return trouble, nil
	}
	if replacing != nil {
		var condition operatorsv2.OperatorCondition
		if err := p.client.Get(ctx, client.ObjectKeyFromObject(replacing), &condition); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if trouble := model.UpgradeHold(&condition); trouble != nil {
			return trouble, nil
		}
	}
	if trouble := model.Malformed(c); trouble != nil {
		return trouble, nil
	}
	if trouble, err := p.missingAccount(ctx, p.scope); trouble != nil || err != nil {
		return trouble, err
	}
	f, err := p.factsFor(ctx, c)
	if err != nil {
		return nil, err
	}
	tooOld, err := p.judgeKubernetes(ctx, c, f)
	if err != nil {
		return nil, err
	}
	f.anyKubernetes = len(tooOld) > 0 && tooOld[0].Waived
	requirements := requirementsOf(c, f)
	draft := p.draft(c)
	draft.Status.RequirementStatus = model.WithCode(requirements, model.StateOf(draft).Code)
	trouble := unmet(requirements)
	if tooOld.Err() != nil {
		trouble.Code, trouble.Message = tooOld[0].Code, olm.Clip(trouble.Message+"\n"+tooOld[0].String())
	}
	// Discovery and the authorizer follow a change a moment after its event.
	p.lagging = p.lagging || trouble != nil
	return trouble, nil
}

// judgeKubernetes gives an unmet minKubeVersion the finding, and the waiver, that it has in the other front ends.
func (p *installPass) judgeKubernetes(ctx context.Context, c *csv, f facts) (finding.List, error) {
	if c.Spec.MinKubeVersion == "" {
		return nil, nil
	}
	found := bundle.NeedsNewerKubernetes(c.Name, c.Spec.MinKubeVersion, f.cluster.Version)
	if len(found) == 0 {
		return nil, nil
	}
	sub, err := p.subscriptionTo(ctx, p.id)
	if err != nil {
		return nil, err
	}
	o := p.newOperator(p.snapshot, c, sub, p.record)
	return controller.Advise(o.Allowance(), found.Waive(o.Waivers(), false)), nil
}

const reasonNoAccount = "ServiceAccountNotFound"

// missingAccount is nil unless a group names a service account that does not exist.
func (rc *reconciler) missingAccount(ctx context.Context, s model.Scope) (*model.State, error) {
	id := s.Account()
	if id == nil {
		return nil, nil
	}
	if _, err := rc.unmarked.Watch(ctx, controller.AccessKinds...); err != nil || rc.unmarked.Get(accountRef(*id)) != nil {
		return nil, err
	}
	return model.Pending(reasonNoAccount, "OperatorGroup %s installs as service account %s, which does not exist. Create it", s.Group.Name, id.Name), nil
}

func accountRef(id release.ID) release.Ref {
	return release.Ref{Kind: "ServiceAccount", Namespace: id.Namespace, Name: id.Name}
}

func (p *installPass) factsFor(ctx context.Context, c *csv) (f facts, err error) {
	if _, err := p.unmarked.Watch(ctx, crdKind, apiServiceKind); err != nil {
		return f, err
	}
	f.exists = func(ref release.Ref) bool { return p.unmarked.Get(ref) != nil }
	byHand, spec := model.ChoiceOf(c, p.record) == nil, c.Spec
	// Every new CRD outdates discovery, and most CSVs ask nothing of it.
	if byHand || spec.MinKubeVersion != "" || len(spec.NativeAPIs)+len(spec.CustomResourceDefinitions.Required)+len(spec.APIServiceDefinitions.Required) > 0 {
		f.cluster, err = p.Kube.Cluster(ctx)
	}
	if err != nil || !byHand {
		f.coming = p.snapshot.CRDsComingWith(c)
		return f, err
	}
	if _, err := p.unmarked.Watch(ctx, controller.AccessKinds...); err != nil {
		return f, err
	}
	f.accounts = map[string]account{}
	strategy := c.Spec.InstallStrategy.StrategySpec
	for _, entry := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		id := release.ID{Namespace: c.Namespace, Name: accountOf(entry)}
		live := p.unmarked.Get(accountRef(id))
		if _, read := f.accounts[id.Name]; read || live == nil {
			continue
		}
		granted := account{owners: live.OwnerReferences}
		as, err := p.Kube.As(id)
		if err == nil {
			granted.local, err = as.Rights(ctx, c.Namespace)
		}
		if err == nil && len(strategy.ClusterPermissions) > 0 {
			granted.everywhere, err = as.Rights(ctx, "")
		}
		if err != nil {
			return f, err
		}
		f.accounts[id.Name] = granted
	}
	return f, nil
}

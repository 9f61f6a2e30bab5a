package olmv0

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
)

func (rc *reconciler) newOperator(w *model.Snapshot, c *csv, sub *subscription, r *record.Record) *model.Operator {
	o := &model.Operator{ID: w.InstallOf(c), CSV: c, Scope: w.ScopeIn(c.Namespace), Subscription: sub, Choice: model.ChoiceOf(c, r), Converted: map[string]int64{}}
	o.Absent = slices.DeleteFunc(slices.Clone(o.Scope.Watch()), w.IsOpen)
	for _, webhook := range c.Spec.WebhookDefinitions {
		for _, name := range webhook.ConversionCRDs {
			if crd := rc.unmarked.Get(release.CRDRef(name)); o.Choice == nil && crd != nil {
				o.Converted[name] = crd.Generation
			}
		}
	}
	return o
}

func ownerFor(c *csv) *plan.Owner {
	return &plan.Owner{Namespace: c.Namespace, OwnerReference: ownerRef(kindCSV, c)}
}

// recall returns the inputs that an install has had, and whether the objects in them are this CSV's.
func (rc *reconciler) recall(ctx context.Context, o *model.Operator) (in model.Inputs, own bool, err error) {
	r, err := rc.Engine.Record(ctx, o.ID)
	if errors.Is(err, engine.ErrNotInstalled) || err == nil && model.InstalledName(r) == "" {
		return in, false, nil
	}
	if err != nil {
		return in, false, err
	}
	revision := model.RevisionOf(r, o.CSV)
	if own = revision != nil; !own {
		revision = r.Latest()
	}
	rel, err := rc.Engine.Release(ctx, o.ID, revision)
	if errors.Is(err, record.ErrDamaged) {
		return in, false, nil
	}
	if err == nil {
		in, err = model.InputsOf(rel)
	}
	return in, own, err
}

// planOperator plans the install of a CSV that exists.
func (rc *reconciler) planOperator(ctx context.Context, o *model.Operator) (*engine.Change, error) {
	if err := rc.Confirm(ctx, operatorsv1.GroupVersion.WithResource("operatorgroups"), o.Scope.Group); err != nil {
		return nil, err
	}
	if change, kept, err := rc.planAsFound(ctx, o); kept || err != nil {
		return change, err
	}
	in, own, err := rc.recall(ctx, o)
	var found finding.List
	switch {
	case err != nil:
	case o.Choice == nil:
		in.Shipped, err = rc.convertedCRDs(ctx, o)
	case !own:
		in.Shipped, found, err = rc.shippedWith(ctx, o)
	default:
		found = misdated(o, in.Version)
	}
	if err != nil {
		return nil, err
	}
	rel, rendering, err := rc.render(ctx, o, in)
	if err != nil {
		return nil, err
	}
	request := engine.Request{Options: plan.Options{Owner: ownerFor(o.CSV)}, Findings: append(found, rendering...)}
	return rc.plan(ctx, request, []*model.Operator{o}, rel)
}

// convertedCRDs takes the CRDs that a hand-applied CSV converts as they are, to add the webhook.
func (rc *reconciler) convertedCRDs(ctx context.Context, o *model.Operator) ([]*unstructured.Unstructured, error) {
	var crds []*unstructured.Unstructured
	for _, name := range slices.Sorted(maps.Keys(o.Converted)) {
		live, err := rc.Kube.In(crdKind.Resource, "").Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		unstructured.RemoveNestedField(live.Object, "spec", "conversion")
		crds = append(crds, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": live.GetAPIVersion(), "kind": live.GetKind(), "metadata": map[string]any{"name": name}, "spec": live.Object["spec"],
		}})
	}
	return crds, nil
}

func (rc *reconciler) render(ctx context.Context, o *model.Operator, in model.Inputs) (*release.Release, finding.List, error) {
	if o.Subscription != nil && olm.Unreadable(o.Subscription) == "" {
		in.Config = o.Config()
	}
	rel, found, err := o.Render(in)
	if err == nil && !in.Crowded && len(rel.Components[0].Certificates) > 0 {
		if in.Crowded, err = rc.crowds(ctx, rel); in.Crowded {
			return o.Render(in)
		}
	}
	return rel, found, err
}

// crowds reports whether another install has a binding that OLM names after nothing but a Deployment.
// It asks the server, as the plan is about to: a cache may lack one that has just been made.
func (rc *reconciler) crowds(ctx context.Context, rel *release.Release) (bool, error) {
	for _, object := range rel.Components[0].Objects {
		ref := release.RefOf(object.Manifest)
		shared := ref.Kind == "ClusterRoleBinding" && strings.HasSuffix(ref.Name, ":auth-delegator") ||
			ref.Kind == "RoleBinding" && ref.Namespace == metav1.NamespaceSystem && strings.HasSuffix(ref.Name, "-auth-reader")
		if !shared {
			continue
		}
		bindings := rc.Kube.Metadata.Resource(rbacv1.SchemeGroupVersion.WithResource(strings.ToLower(ref.Kind) + "s"))
		live, err := bindings.Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err == nil && len(release.MarkOf(live).Others(rel.ID)) > 0 {
			return true, nil
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
	}
	return false, nil
}

// plan asks the engine about some operators in one namespace, the one that was asked for last.
func (rc *reconciler) plan(ctx context.Context, request engine.Request, operators []*model.Operator, releases ...*release.Release) (*engine.Change, error) {
	root := operators[len(operators)-1]
	request.ManagerKind, request.Account = kindCSV, root.Scope.Account()
	request.Adopt = func(live *unstructured.Unstructured) bool { return mayAdopt(live, request.Account, releases...) }
	for i, o := range operators {
		request.Waivers = append(request.Waivers, o.Waivers()...)
		overreach, err := rc.overreach(ctx, o, releases[i])
		if err != nil {
			return nil, err
		}
		request.Findings = append(request.Findings, overreach...)
	}
	change, err := rc.Engine.Plan(ctx, request, releases...)
	if err != nil {
		return nil, err
	}
	for i, o := range operators {
		change.Findings = append(change.Findings, rc.trespass(o, change.Plans[i])...)
	}
	change.Findings = controller.Advise(root.Allowance(), change.Findings.Sorted())
	return change, nil
}

package olmv0

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/door/controller"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// order is all that decides what a CSV's install consists of, but for its bundle's other objects.
type order struct {
	id   release.ID
	csv  *csv
	seat seat
	// absent is the targets that do not exist, or not for long.
	absent []string
	// sub is nil if no Subscription names the package, and pick for a CSV applied by hand.
	sub  *subscription
	pick *pick
	// converted is the generation of each CRD that a hand-applied CSV converts.
	converted map[string]int64
}

func (d *door) newOrder(w *world, c *csv, sub *subscription, r *record.Record) *order {
	o := &order{id: w.installOf(c), csv: c, seat: w.seatIn(c.Namespace), sub: sub, pick: pickOf(c, r), converted: map[string]int64{}}
	o.absent = slices.DeleteFunc(slices.Clone(o.seat.watch()), w.open)
	for _, webhook := range c.Spec.WebhookDefinitions {
		for _, name := range webhook.ConversionCRDs {
			if crd := d.unmarked.Get(release.CRDRef(name)); o.pick == nil && crd != nil {
				o.converted[name] = crd.Generation
			}
		}
	}
	return o
}

func (o *order) key() string {
	parts := []any{o.csv.UID, o.csv.Generation, o.csv.Annotations, o.seat.group.UID, o.seat.group.Generation, o.seat.targets, o.absent, o.converted}
	if o.sub != nil {
		parts = append(parts, o.sub.Name, o.config(), controller.Unreadable(o.sub), o.sub.Annotations[controller.AllowAnnotation])
	}
	return bundle.Hash(text(parts))
}

// config is the Subscription's, of which there must be one.
func (o *order) config() *bundle.Config { return (*bundle.Config)(o.sub.Spec.Config) }

func (o *order) driver() *release.Driver {
	driver := &release.Driver{Ref: refTo(kindCSV, o.csv)}
	if o.sub != nil {
		driver.Source = new(refTo(v1alpha1.SubscriptionKind, o.sub))
	}
	return driver
}

func (o *order) allowance() controller.Allowance {
	return controller.Allowance{Install: o.id, Version: o.csv.Spec.Version.String(), On: o.driver().Handle(), Tenant: o.seat.account() != nil}
}

func (o *order) waivers() finding.Waivers {
	values := []string{o.csv.Annotations[controller.AllowAnnotation]}
	if o.sub != nil {
		values = append(values, o.sub.Annotations[controller.AllowAnnotation])
	}
	// The resolution has used this one, so the plan would call it unused.
	return slices.DeleteFunc(o.allowance().Waivers(values...), func(w finding.Waiver) bool { return w.Code == resolve.UpgradeEdgeMissing })
}

func ownerFor(c *csv) *plan.Owner {
	return &plan.Owner{Namespace: c.Namespace, OwnerReference: ownerRef(kindCSV, c)}
}

// inputs is what a record keeps so that the CSV can be rendered again with no catalog and no Subscription.
type inputs struct {
	// Shipped is the bundle's objects. A CRD's versions are left out: the Release has them.
	Shipped []*unstructured.Unstructured `json:"shipped,omitempty"`
	Config  *bundle.Config               `json:"config,omitempty"`
	Crowded bool                         `json:"crowded,omitempty"`

	// version is that of the Release that they were read from.
	version string
}

func (in inputs) encode() (json.RawMessage, error) {
	in.Shipped = slices.Clone(in.Shipped)
	for i, object := range in.Shipped {
		if release.RefOf(object).IsCRD() {
			in.Shipped[i] = withVersions(object, nil)
		}
	}
	return json.Marshal(in)
}

func inputsOf(rel *release.Release) (inputs, error) {
	in := inputs{version: rel.Version}
	if err := json.Unmarshal(rel.Inputs, &in); err != nil {
		return in, fmt.Errorf("read the recorded inputs of %s: %w", rel.ID, err)
	}
	for i, shipped := range in.Shipped {
		for _, object := range rel.Components[0].Objects {
			if ref := release.RefOf(object.Manifest); ref.IsCRD() && ref.Kind == shipped.GetKind() && ref.Name == shipped.GetName() {
				versions, _, _ := unstructured.NestedFieldNoCopy(object.Manifest.Object, "spec", "versions")
				in.Shipped[i] = withVersions(shipped, versions)
			}
		}
	}
	return in, nil
}

// withVersions shares all else with crd, which may be megabytes.
func withVersions(crd *unstructured.Unstructured, versions any) *unstructured.Unstructured {
	spec, _ := crd.Object["spec"].(map[string]any)
	return &unstructured.Unstructured{Object: merged(crd.Object, map[string]any{"spec": merged(spec, map[string]any{"versions": versions})})}
}

// recall returns the inputs that an install has had, and whether the objects in them are this CSV's.
func (d *door) recall(ctx context.Context, o *order) (in inputs, own bool, err error) {
	r, err := d.Engine.Record(ctx, o.id)
	if errors.Is(err, engine.ErrNotInstalled) || err == nil && installedName(r) == "" {
		return in, false, nil
	}
	if err != nil {
		return in, false, err
	}
	revision := revisionOf(r, o.csv)
	if own = revision != nil; !own {
		revision = r.Latest()
	}
	rel, err := d.Engine.Release(ctx, o.id, revision)
	if errors.Is(err, record.ErrDamaged) {
		return in, false, nil
	}
	if err == nil {
		in, err = inputsOf(rel)
	}
	return in, own, err
}

// planOrder plans the install of a CSV that exists.
func (d *door) planOrder(ctx context.Context, o *order) (*engine.Change, error) {
	if err := d.Confirm(ctx, operatorsv1.GroupVersion.WithResource("operatorgroups"), o.seat.group); err != nil {
		return nil, err
	}
	if change, kept, err := d.planAsFound(ctx, o); kept || err != nil {
		return change, err
	}
	in, own, err := d.recall(ctx, o)
	var found finding.List
	switch {
	case err != nil:
	case o.pick == nil:
		in.Shipped, err = d.convertedCRDs(ctx, o)
	case !own:
		in.Shipped, found, err = d.shippedWith(ctx, o)
	default:
		found = o.misdated(in.version)
	}
	if err != nil {
		return nil, err
	}
	rel, rendering, err := d.render(ctx, o, in)
	if err != nil {
		return nil, err
	}
	request := engine.Request{Options: plan.Options{Owner: ownerFor(o.csv)}, Findings: append(found, rendering...)}
	return d.plan(ctx, request, []*order{o}, rel)
}

// convertedCRDs takes the CRDs that a hand-applied CSV converts as they are, to add the webhook.
func (d *door) convertedCRDs(ctx context.Context, o *order) ([]*unstructured.Unstructured, error) {
	var crds []*unstructured.Unstructured
	for name := range o.converted {
		live, err := d.Kube.In(crdKind.Resource, "").Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		unstructured.RemoveNestedField(live.Object, "spec", "conversion")
		crds = append(crds, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": live.GetAPIVersion(), "kind": live.GetKind(), "metadata": map[string]any{"name": name}, "spec": live.Object["spec"],
		}})
	}
	slices.SortFunc(crds, func(a, b *unstructured.Unstructured) int { return strings.Compare(a.GetName(), b.GetName()) })
	return crds, nil
}

func (d *door) render(ctx context.Context, o *order, in inputs) (*release.Release, finding.List, error) {
	if o.sub != nil && controller.Unreadable(o.sub) == "" {
		in.Config = o.config()
	}
	rel, found, err := o.render(in)
	if err == nil && !in.Crowded && len(rel.Components[0].Certificates) > 0 {
		if in.Crowded, err = d.crowds(ctx, rel); in.Crowded {
			return o.render(in)
		}
	}
	return rel, found, err
}

// crowds reports whether another install has a binding that OLM names after nothing but a Deployment.
// It asks the server, as the plan is about to: a cache may lack one that has just been made.
func (d *door) crowds(ctx context.Context, rel *release.Release) (bool, error) {
	for _, object := range rel.Components[0].Objects {
		ref := release.RefOf(object.Manifest)
		shared := ref.Kind == "ClusterRoleBinding" && strings.HasSuffix(ref.Name, ":auth-delegator") ||
			ref.Kind == "RoleBinding" && ref.Namespace == metav1.NamespaceSystem && strings.HasSuffix(ref.Name, "-auth-reader")
		if !shared {
			continue
		}
		bindings := d.Kube.Metadata.Resource(rbacv1.SchemeGroupVersion.WithResource(strings.ToLower(ref.Kind) + "s"))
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

func (o *order) render(in inputs) (*release.Release, finding.List, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&csv{
		ObjectMeta: metav1.ObjectMeta{Name: o.csv.Name, Annotations: o.csv.Annotations}, Spec: o.csv.Spec,
	})
	if err != nil {
		return nil, nil, err
	}
	fields["kind"] = kindCSV
	b, err := bundle.FromObjects(o.csv.Name, []*unstructured.Unstructured{{Object: fields}})
	if err != nil {
		return nil, nil, err
	}
	b.Package, b.Objects, b.Warnings = o.id.Name, in.Shipped, nil
	options := bundle.Options{Namespace: o.id.Namespace, Watch: o.seat.targets, V0: &bundle.V0{
		Group: o.seat.group.Name, Absent: o.absent, ByHand: o.pick == nil, Scoped: o.seat.account() != nil, Crowded: in.Crowded,
	}}
	if o.seat.global() {
		options.Watch = []string{bundle.AllNamespaces}
	} else if options.V0.NamespaceSelector, err = o.seat.group.NamespaceLabelSelector(); err != nil {
		return nil, nil, err
	}
	if in.Config != nil {
		options.Config = *in.Config
	}
	rel, found, err := bundle.Render(b, options)
	if err != nil {
		return nil, nil, err
	}
	rel.Driver, rel.Namespaces = o.driver(), nil
	if declared := declaredProperties(o.csv); len(declared) > 0 {
		rel.Properties = declared
	}
	if o.pick != nil {
		rel.Origin, rel.DependsOn = o.pick.origin(), o.pick.DependsOn
	}
	rel.Inputs, err = in.encode()
	return rel, found, err
}

// plan asks the engine about some orders in one namespace, the one that was asked for last.
func (d *door) plan(ctx context.Context, request engine.Request, orders []*order, releases ...*release.Release) (*engine.Change, error) {
	root := orders[len(orders)-1]
	request.Door, request.Account = kindCSV, root.seat.account()
	request.Adopt = func(live *unstructured.Unstructured) bool {
		// OLM overwrites what is in its way. For a tenant, only the account may.
		return request.Account == nil || !isPrivileged(releases, release.RefOf(live))
	}
	for i, o := range orders {
		request.Waivers = append(request.Waivers, o.waivers()...)
		overreach, err := d.overreach(ctx, o, releases[i])
		if err != nil {
			return nil, err
		}
		request.Findings = append(request.Findings, overreach...)
	}
	change, err := d.Engine.Plan(ctx, request, releases...)
	if err != nil {
		return nil, err
	}
	for i, o := range orders {
		change.Findings = append(change.Findings, d.trespass(o, change.Plans[i])...)
	}
	change.Findings = root.allowance().Advise(change.Findings.Sorted())
	return change, nil
}

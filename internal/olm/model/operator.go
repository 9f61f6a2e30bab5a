package model

import (
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// Operator is all that decides what a CSV's install consists of, but for its bundle's other objects.
type Operator struct {
	ID    release.ID
	CSV   *csv
	Scope Scope
	// Absent is the targets that do not exist, or not for long.
	Absent []string
	// Subscription is nil if no Subscription names the package, and Choice is nil for a CSV applied by hand.
	Subscription *subscription
	Choice       *Choice
	// Converted is the generation of each CRD that a hand-applied CSV converts.
	Converted map[string]int64
}

// Key returns a hash that changes whenever the install must be planned again.
func (o *Operator) Key() string {
	parts := []any{o.CSV.UID, o.CSV.Generation, o.CSV.Annotations, o.Scope.Group.UID, o.Scope.Group.Generation, o.Scope.Targets, o.Absent, o.Converted}
	if o.Subscription != nil {
		parts = append(parts, o.Subscription.Name, o.Config(), olm.Unreadable(o.Subscription), o.Subscription.Annotations[olm.AllowAnnotation])
	}
	return bundle.Hash(JSON(parts))
}

// Config is the Subscription's, of which there must be one.
func (o *Operator) Config() *bundle.Config { return (*bundle.Config)(o.Subscription.Spec.Config) }

// Manager returns the install's manager: the CSV, with its Subscription as the source if it has one.
func (o *Operator) Manager() *release.Manager {
	manager := &release.Manager{Ref: RefTo(kindCSV, o.CSV)}
	if o.Subscription != nil {
		manager.Source = new(RefTo(v1alpha1.SubscriptionKind, o.Subscription))
	}
	return manager
}

// Allowance returns what annotations may waive for this version of the install.
func (o *Operator) Allowance() Allowance {
	given := o.CSV.Annotations[olm.AllowAnnotation]
	if o.Subscription != nil {
		given = o.Subscription.Annotations[olm.AllowAnnotation]
	}
	return Allowance{Install: o.ID, Version: o.CSV.Spec.Version.String(), On: o.Manager().Handle(), Given: given, Tenant: o.Scope.Account() != nil}
}

// Waivers returns the waivers for the plan that the CSV's and the Subscription's annotations give.
func (o *Operator) Waivers() finding.Waivers {
	values := []string{o.CSV.Annotations[olm.AllowAnnotation]}
	if o.Subscription != nil {
		values = append(values, o.Subscription.Annotations[olm.AllowAnnotation])
	}
	// The resolution has used this one, so the plan would call it unused.
	return slices.DeleteFunc(o.Allowance().Waivers(values...), func(w finding.Waiver) bool { return w.Code == resolve.UpgradeEdgeMissing })
}

// Converts is true of a CSV that would see every object of a CRD, whoever's it is.
func (o *Operator) Converts() bool {
	return slices.ContainsFunc(o.CSV.Spec.WebhookDefinitions, func(w v1alpha1.WebhookDescription) bool { return len(w.ConversionCRDs) > 0 })
}

// Render returns the Release that the CSV and the inputs stand for. The scope must have a group.
func (o *Operator) Render(in Inputs) (*release.Release, finding.List, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&csv{
		ObjectMeta: metav1.ObjectMeta{Name: o.CSV.Name, Annotations: o.CSV.Annotations}, Spec: o.CSV.Spec,
	})
	if err != nil {
		return nil, nil, err
	}
	fields["kind"] = kindCSV
	b, err := bundle.FromObjects(o.CSV.Name, []*unstructured.Unstructured{{Object: fields}})
	if err != nil {
		return nil, nil, err
	}
	b.Package, b.Objects, b.Warnings = o.ID.Name, in.Shipped, nil
	options := bundle.Options{Namespace: o.ID.Namespace, Watch: o.Scope.Targets, V0: &bundle.V0{
		Group: o.Scope.Group.Name, Absent: o.Absent, ByHand: o.Choice == nil, Scoped: o.Scope.Account() != nil, Crowded: in.Crowded,
	}}
	if o.Scope.IsGlobal() {
		options.Watch = []string{bundle.AllNamespaces}
	} else if options.V0.NamespaceSelector, err = o.Scope.Group.NamespaceLabelSelector(); err != nil {
		return nil, nil, err
	}
	if in.Config != nil {
		options.Config = *in.Config
	}
	rel, found, err := bundle.Render(b, options)
	if err != nil {
		return nil, nil, err
	}
	rel.Manager, rel.Namespaces = o.Manager(), nil
	if declared := declaredProperties(o.CSV); len(declared) > 0 {
		rel.Properties = declared
	}
	if o.Choice != nil {
		rel.Origin, rel.DependsOn = o.Choice.origin(), o.Choice.DependsOn
	}
	rel.Inputs, err = in.encode()
	return rel, found, err
}

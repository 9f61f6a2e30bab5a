// Package migrate moves a running install between the APIs of OLM v0 and OLM v1. It
// writes only the objects that ask for that: the controller does the hand-over.
// The old manager's object is deleted last, so a run that was killed is finished by the next.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/convert"
	"github.com/davit-k8s/davit/internal/olm/steps"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// What a migration reports, beside what a conversion does.
var (
	NotAtRest = finding.Define(finding.Definition{
		Code: "NotAtRest", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "Only an install that davit's controller has finished can move between OLM v0 and v1.",
	})
	UpgradeHoldLost = finding.Define(finding.Definition{
		Code: "UpgradeHoldLost", Severity: finding.Blocking,
		Meaning: "An operator's OperatorCondition holds its upgrades back, and OLM v1 does not read that. Waived, it upgrades by itself.",
	})
	PlaceTaken = finding.Define(finding.Definition{
		Code: "PlaceTaken", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "An object that a migration would create exists, and says something else.",
	})
)

const (
	kindCSV   = v1alpha1.ClusterServiceVersionKind
	kindGroup = "OperatorGroup"
)

var resources = map[string]schema.GroupVersionResource{
	api.KindExtension:          api.GroupVersion.WithResource("clusterextensions"),
	api.KindCatalog:            api.GroupVersion.WithResource("clustercatalogs"),
	v1alpha1.SubscriptionKind:  v1alpha1.SchemeGroupVersion.WithResource("subscriptions"),
	v1alpha1.CatalogSourceKind: v1alpha1.SchemeGroupVersion.WithResource("catalogsources"),
	kindGroup:                  operatorsv1.SchemeGroupVersion.WithResource("operatorgroups"),
}

// Plan is the moves of some installs, one after another.
type Plan struct {
	Steps    steps.List
	Findings finding.List

	cluster *kube.Client
	engine  *engine.Engine
	// objects is those of the kinds above, with those that the steps so far create.
	objects []*unstructured.Unstructured
}

func newPlan(ctx context.Context, cluster *kube.Client) (*Plan, error) {
	p := &Plan{cluster: cluster, engine: engine.New(cluster, "")}
	for kind, resource := range resources {
		list, err := cluster.In(resource, "").List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, remedy.Add(fmt.Errorf("list the %ss: %w", kind, err), "A migration needs both of OLM's APIs, and davit's controller: %s", remedy.Davit("olm", "install"))
		}
		for i := range list.Items {
			p.objects = append(p.objects, &list.Items[i])
		}
	}
	slices.SortFunc(p.objects, func(a, b *unstructured.Unstructured) int { return release.RefOf(a).Compare(release.RefOf(b)) })
	return p, nil
}

type match func(*unstructured.Unstructured) bool

func named(namespace, name string) match {
	return func(o *unstructured.Unstructured) bool { return o.GetNamespace() == namespace && o.GetName() == name }
}

func within(namespace string) match {
	return func(o *unstructured.Unstructured) bool { return o.GetNamespace() == namespace }
}

func (p *Plan) all(kind string, matches match) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(p.objects), func(o *unstructured.Unstructured) bool { return o.GetKind() != kind || matches != nil && !matches(o) })
}

func (p *Plan) first(kind string, matches match) *unstructured.Unstructured {
	if all := p.all(kind, matches); len(all) > 0 {
		return all[0]
	}
	return nil
}

func field(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, append([]string{"spec"}, path...)...)
	return value
}

func typed[T any](object *unstructured.Unstructured) (*T, error) {
	value := new(T)
	return value, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, value)
}

func (p *Plan) say(code finding.Code, about *unstructured.Unstructured, fix remedy.Remedy, format string, args ...any) {
	p.Findings = append(p.Findings, code.On(release.RefOf(about).String(), format, args...).WithRemedy(fix))
}

func (p *Plan) guardGitOps(object *unstructured.Unstructured, fix string) {
	p.Findings = append(p.Findings, steps.GuardGitOps(object, fix)...)
}

// standing returns the latest revision of an install that is at rest under one manager, or is moving to the other. Otherwise it is nil.
func (p *Plan) standing(ctx context.Context, about *unstructured.Unstructured, id release.ID, from, to string) (*record.Revision, error) {
	r, err := p.engine.Record(ctx, id)
	if errors.Is(err, engine.ErrNotInstalled) {
		p.say(NotAtRest, about, remedy.Say("Wait for the install, or see what holds it back with kubectl describe."), "davit's controller has installed nothing for it")
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	latest := r.Latest()
	if latest.Info.AsFound {
		fix := remedy.Say("Have davit render it first, which may restart its pods: %s", release.Kubectl("annotate", latest.Info.Manager.Ref).With(olm.AsFoundAnnotation+"-"))
		p.say(NotAtRest, about, fix, "the install %s is still as upstream OLM left it", id)
		return nil, nil
	}
	if managerKind := latest.Info.ManagerKind(); managerKind == to || managerKind == from && (latest.Status == record.Deployed || latest.Info.YieldsTo(to)) {
		return latest, nil
	}
	p.say(NotAtRest, about, remedy.Say("See why: %s", id.Command("status")), "the install %s is unfinished, or is not its own", id)
	return nil, nil
}

func (p *Plan) create(object any, note string) (*unstructured.Unstructured, error) {
	manifest, err := convert.Untyped(object)
	if err != nil {
		return nil, err
	}
	steps.Untrack(manifest)
	ref := release.RefOf(manifest)
	p.objects = append(p.objects, manifest)
	p.Steps = append(p.Steps, steps.Step{Action: "create", Ref: ref, Note: note, Manifest: manifest, Do: func(ctx context.Context) error {
		_, err := p.cluster.In(resources[ref.Kind], ref.Namespace).Create(ctx, manifest, metav1.CreateOptions{})
		return err
	}})
	return manifest, nil
}

// delete removes the object that an install has left. A Subscription owns only its InstallPlans, which
// go with it. An extension has owned the operator, so whatever it still owns is orphaned.
func (p *Plan) delete(object *unstructured.Unstructured) {
	ref, policy := release.RefOf(object), metav1.DeletePropagationOrphan
	if ref.Kind == v1alpha1.SubscriptionKind {
		policy = metav1.DeletePropagationBackground
	}
	p.Steps.Add("delete", ref, "", func(ctx context.Context) error {
		objects := p.cluster.In(resources[ref.Kind], ref.Namespace)
		err := objects.Delete(ctx, ref.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(object.GetUID())}, PropagationPolicy: &policy})
		if err != nil || policy != metav1.DeletePropagationOrphan {
			return client.IgnoreNotFound(err)
		}
		// Until the garbage collector has done the orphaning, the name is taken and the way back is closed.
		return steps.Await(ctx, func() (bool, error) {
			live, err := objects.Get(ctx, ref.Name, metav1.GetOptions{})
			return err == nil && live.GetUID() == object.GetUID(), client.IgnoreNotFound(err)
		})
	})
}

// await waits for the controller to bring an install's record to a state. about is the object that says what it waits for.
func (p *Plan) await(about release.Ref, id release.ID, note string, reached func(release.Info) bool) {
	p.Steps.Add("wait", about, note, func(ctx context.Context) error {
		err := steps.Await(ctx, func() (bool, error) {
			r, err := p.engine.Record(ctx, id)
			return err == nil && (r.Latest().Status != record.Deployed || !reached(r.Latest().Info)), err
		})
		if err != nil {
			return fmt.Errorf("%w\nThe operator runs on. Check that the controller does too, and see what it waits for: %s", err, release.Kubectl("describe", about))
		}
		return nil
	})
}

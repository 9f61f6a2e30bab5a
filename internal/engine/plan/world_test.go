package plan_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
)

// home is the namespace of every install, and of every object that names none.
const home = "shop"

// world is a cluster's objects and install records, in memory. It tracks managedFields with
// the API server's own code, and has none of the server's defaulting or validation.
type world struct {
	t       *testing.T
	cluster *release.Cluster
	live    map[release.Ref]*unstructured.Unstructured
	records map[release.ID]*record.Record
	// releases is by digest.
	releases map[string]*release.Release
}

func newWorld(t *testing.T, given ...event) *world {
	w := &world{
		t: t, cluster: &release.Cluster{APIs: map[schema.GroupVersionKind]release.API{}},
		live: map[release.Ref]*unstructured.Unstructured{}, records: map[release.ID]*record.Record{}, releases: map[string]*release.Release{},
	}
	for apiVersion, kinds := range map[string]string{
		"v1":                              "Namespace ConfigMap Secret Service ServiceAccount PersistentVolumeClaim Pod",
		"apps/v1":                         "Deployment StatefulSet",
		"batch/v1":                        "Job",
		"autoscaling/v2":                  "HorizontalPodAutoscaler",
		"rbac.authorization.k8s.io/v1":    "Role RoleBinding",
		"admissionregistration.k8s.io/v1": "ValidatingWebhookConfiguration",
		"apiextensions.k8s.io/v1":         "CustomResourceDefinition",
		"example.com/v1":                  "Widget",
	} {
		for kind := range strings.FieldsSeq(kinds) {
			gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
			w.cluster.APIs[gvk] = release.API{
				Resource:   gvk.GroupVersion().WithResource(strings.ToLower(kind) + "s"),
				Namespaced: !slices.Contains([]string{"Namespace", "ValidatingWebhookConfiguration", "CustomResourceDefinition"}, kind),
			}
		}
	}
	written("kubectl-create", namespace(home, ""))(w)
	for _, happen := range given {
		happen(w)
	}
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) parse(texts ...string) []*unstructured.Unstructured {
	w.t.Helper()
	objects, err := manifest.ParseObjects("test.yaml", []byte(strings.Join(texts, "\n---\n")))
	w.check(err)
	return objects
}

// short is an object's name in the tables: KIND/NAME, with a namespace only if that is not home.
func short(object string) string { return strings.Replace(object, "/"+home+"/", "/", 1) }

// find returns a live object by its short name, or nil.
func (w *world) find(name string) *unstructured.Unstructured {
	for ref, live := range w.live {
		if short(ref.String()) == name {
			return live
		}
	}
	return nil
}

// builtInTypes takes a while to parse, so the tests share it.
var builtInTypes = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

// write stores an object as a forced apply or an update would.
func (w *world) write(manager string, operation metav1.ManagedFieldsOperationType, object *unstructured.Unstructured) {
	w.t.Helper()
	ref, gvk := release.RefOf(object), object.GroupVersionKind()
	converter := managedfields.NewDeducedTypeConverter()
	if scheme.Scheme.Recognizes(gvk) {
		converter = builtInTypes()
	}
	before := w.live[ref].DeepCopy()
	if before == nil {
		before = &unstructured.Unstructured{}
		before.SetGroupVersionKind(gvk)
	}
	var result runtime.Object
	var err error
	if tracker := managedfieldstest.NewFakeFieldManager(converter, gvk); operation == metav1.ManagedFieldsOperationApply {
		result, err = tracker.Apply(before, object.DeepCopy(), manager, true)
	} else {
		result, err = tracker.Update(before, object.DeepCopy(), manager)
	}
	w.check(err)
	stored := result.(*unstructured.Unstructured)
	stored.SetUID(types.UID(short(ref.String())))
	w.live[ref] = stored
}

// An event is something that has happened to the cluster before the run under test.
type event func(*world)

// written has someone other than davit create objects.
func written(manager string, texts ...string) event {
	return func(w *world) {
		for _, object := range w.parse(texts...) {
			if w.cluster.APIs[object.GroupVersionKind()].Namespaced {
				object.SetNamespace(cmp.Or(object.GetNamespace(), home))
			}
			w.write(manager, metav1.ManagedFieldsOperationUpdate, object)
		}
	}
}

// edited has someone set one field. The path has spaces between its keys, since a key may have dots.
func edited(manager, name, path string, value any) event {
	return func(w *world) {
		object := w.find(name).DeepCopy()
		w.check(unstructured.SetNestedField(object.Object, value, strings.Fields(path)...))
		w.write(manager, metav1.ManagedFieldsOperationUpdate, object)
	}
}

// observed sets a field that the server or a status writer would, and that has no manager.
func observed(name, path string, value any) event {
	return func(w *world) {
		w.check(unstructured.SetNestedField(w.find(name).Object, value, strings.Fields(path)...))
	}
}

func finished(job, condition string) event {
	return observed(job, "status conditions", []any{map[string]any{"type": condition, "status": "True"}})
}

func ownedBy(name, owner string) event {
	return func(w *world) {
		o := w.find(owner)
		w.find(name).SetOwnerReferences([]metav1.OwnerReference{{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Name: o.GetName(), UID: o.GetUID()}})
	}
}

func deleted(name string) event {
	return func(w *world) { delete(w.live, release.RefOf(w.find(name))) }
}

func unmarked(name string) event {
	return func(w *world) { release.Mark{}.Stamp(w.find(name)) }
}

// installed is a run that finished.
func installed(s source) event {
	return func(w *world) { w.play(w.plan(scenario{install: s})) }
}

func uninstalled(name string) event {
	return func(w *world) { w.play(w.plan(scenario{uninstall: name})) }
}

// interrupted is a run that was killed after it had recorded its intent and these hook events.
func interrupted(s source, hooksDone ...string) event {
	return func(w *world) { w.begin(w.plan(scenario{install: s})).HooksDone = hooksDone }
}

func (w *world) record(id release.ID) *record.Record {
	return cmp.Or(w.records[id], &record.Record{Install: id})
}

func (w *world) begin(p *plan.Plan) *record.Record {
	r := p.Record.Clone()
	r.Begin(record.Revision{
		Number: p.Revision, Operation: p.Operation, Status: record.Pending, Info: p.Release.Info, Digest: p.Content.Digest, TestsRecorded: true,
	}, p.Inventory)
	w.records[p.Install], w.releases[p.Content.Digest] = r, p.Release
	return r
}

// play makes the writes and deletions of a plan, and records it. Every other step counts as done.
func (w *world) play(p *plan.Plan) {
	w.t.Helper()
	w.check(p.Findings.Err())
	formers := map[release.Ref]*unstructured.Unstructured{}
	for _, step := range p.Steps {
		switch op := step.Do.(type) {
		case plan.EnsureNamespace:
			written("davit", namespace(op.Name, ""))(w)
		case plan.Remake:
			if op.If(w.live[op.Ref]) {
				w.perform(op.Ref, op.Against(w.live[op.Ref]))
			}
		case *plan.Departure:
			if op.Successor != nil {
				formers[op.Ref] = w.live[op.Ref]
			}
			w.perform(op.Ref, op.Against(w.live[op.Ref]))
		case *plan.Claim:
			w.perform(op.Ref, op.Succeeding(formers[op.Ref]).Against(w.live[op.Ref]))
		}
	}
	if p.Operation == record.Uninstall {
		delete(w.records, p.Install)
	} else if p.Records {
		w.begin(p).Complete(p.Inventory)
	}
}

func (w *world) perform(ref release.Ref, write plan.Write) {
	w.t.Helper()
	if write.Copy != nil {
		w.write("davit", metav1.ManagedFieldsOperationUpdate, write.Copy)
	}
	switch {
	case write.Action == plan.Delete:
		delete(w.live, ref)
	case write.Mark != nil:
		write.Relabel(w.live[ref])
	case write.Manifest != nil:
		if write.Carried != nil {
			w.write("davit-carried", metav1.ManagedFieldsOperationUpdate, write.Carried)
		} else if write.Patch {
			w.write("davit", metav1.ManagedFieldsOperationUpdate, write.After)
		}
		w.write("davit", metav1.ManagedFieldsOperationApply, write.Manifest)
	}
}

// state reads what the engine would: the target's places and the inventory. The planner must ask for the rest.
func (w *world) state(id release.ID, target *plan.Target, leftovers []release.Ref) plan.State {
	state := plan.State{Cluster: w.cluster, Record: w.record(id), Live: map[release.Ref]*unstructured.Unstructured{}}
	refs := slices.Clone(leftovers)
	for _, place := range target.Places() {
		refs = append(refs, place.Ref)
	}
	for _, entry := range state.Record.Inventory {
		refs = append(refs, entry.Ref)
	}
	for _, ref := range refs {
		state.Live[ref] = w.live[ref].DeepCopy()
	}
	for other, r := range w.records {
		if other != id {
			state.Others = append(state.Others, r)
		}
	}
	return state
}

func (w *world) manifests(revisions ...record.Revision) plan.Manifests {
	var releases []*release.Release
	for _, revision := range revisions {
		releases = append(releases, w.releases[revision.Digest])
	}
	return plan.ManifestsOf(w.cluster, releases...)
}

// supply adds to a state what a draft lacked, and nothing else.
func (w *world) supply(state *plan.State, lack plan.Lack) {
	for _, scope := range lack.Users {
		users := map[plan.UserScope]plan.Users{scope: {}}
		maps.Copy(users, state.Users)
		state.Users = users
	}
	if lack.Priors {
		state.Priors = w.manifests(state.Record.InForce()...)
	}
	if lack.History {
		state.History = w.manifests(state.Record.Revisions...)
	}
	if lack.Inventories {
		state.Inventories = map[release.Ref][]release.ID{}
		for _, other := range state.Others {
			for _, entry := range other.Inventory {
				state.Inventories[entry.Ref] = append(state.Inventories[entry.Ref], other.Install)
			}
		}
	}
	if lack.ValueStores {
		state.ValueStores = &plan.ValueStores{}
		// In these tests a Secret has generated values if its name says so.
		if secret := w.find("Secret/generated"); secret != nil {
			state.ValueStores.Refs = []release.Ref{release.RefOf(secret)}
		}
	}
	for _, id := range lack.Sharers {
		latest := w.record(id).Latest()
		state.Sharers = with(state.Sharers, id, plan.Sharer{Info: &latest.Info, Manifests: w.manifests(*latest), Read: true})
	}
	for _, namespace := range lack.Claims {
		claims := []metav1.PartialObjectMetadata{}
		for _, claim := range w.list("PersistentVolumeClaim") {
			claims = append(claims, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: claim.GetName(), Annotations: claim.GetAnnotations()}})
		}
		state.Claims = with(state.Claims, namespace, claims)
	}
	for _, namespace := range lack.Autoscalers {
		scalers := plan.Autoscalers{}
		for _, scaler := range w.list("HorizontalPodAutoscaler") {
			scalers[release.RefOf(w.find(field(scaler, "spec scaleTargetRef kind")+"/"+field(scaler, "spec scaleTargetRef name")))] = release.RefOf(scaler)
		}
		state.Autoscalers = with(state.Autoscalers, namespace, scalers)
	}
}

func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	all := map[K]V{key: value}
	maps.Copy(all, m)
	return all
}

// list returns the live objects of a kind in order, or all of them for "".
func (w *world) list(kind string) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, ref := range slices.SortedFunc(maps.Keys(w.live), release.Ref.Compare) {
		if kind == "" || ref.Kind == kind {
			objects = append(objects, w.live[ref].DeepCopy())
		}
	}
	return objects
}

func (w *world) graph(scope effect.Scope) effect.Graph {
	var graph effect.Graph
	for _, live := range w.list("") {
		graph.Objects = append(graph.Objects, effect.Object{
			Ref: release.RefOf(live), Resource: w.cluster.APIs[live.GroupVersionKind()].Resource,
			UID: live.GetUID(), Owners: live.GetOwnerReferences(), OwnerInstalls: release.MarkOf(live).Owners,
		})
	}
	if scope.StatefulSets {
		graph.StatefulSets = w.list("StatefulSet")
	}
	return graph
}

// absent is the value of a field, or of an object, that is not there.
const absent = "<absent>"

func field(object *unstructured.Unstructured, path string) string {
	if object == nil {
		return absent
	}
	value, found, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Fields(path)...)
	if !found {
		return absent
	}
	return fmt.Sprint(value)
}

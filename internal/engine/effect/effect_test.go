package effect_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/release"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	if text == "" {
		return nil
	}
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// graphOf reads "Kind/name<owner,owner", in which each name is a UID too.
func graphOf(objects string) effect.Graph {
	var graph effect.Graph
	for spelt := range strings.FieldsSeq(objects) {
		ref, owners, _ := strings.Cut(spelt, "<")
		kind, name, _ := strings.Cut(ref, "/")
		o := effect.Object{Ref: release.Ref{Kind: kind, Namespace: "ns", Name: name}, UID: types.UID(name), Resource: schema.GroupVersionResource{Resource: "things"}}
		switch kind {
		case "Namespace":
			o.Namespace = ""
		case "CRD":
			o.Ref = release.CRDRef(name)
		case "Claim":
			o.Kind = "PersistentVolumeClaim"
		case "Widget":
			o.Group, o.Resource = "x", schema.GroupVersionResource{Group: "x", Resource: "widgets"}
		}
		for owner := range strings.FieldsFuncSeq(owners, func(r rune) bool { return r == ',' }) {
			reference := metav1.OwnerReference{Name: owner, UID: types.UID(owner)}
			reference.Controller = new(name == "pod")
			if strings.HasPrefix(owner, "pod") {
				reference.Kind, reference.Controller = "Pod", new(true)
			}
			o.Owners = append(o.Owners, reference)
		}
		graph.Objects = append(graph.Objects, o)
	}
	return graph
}

func describe(e effect.Effect) string {
	var words []string
	for _, ref := range e.Objects {
		words = append(words, ref.Name)
	}
	if e.Pods > 0 {
		words = append(words, fmt.Sprint(e.Pods, " pods"))
	}
	for _, f := range e.Findings() {
		words = append(words, string(f.Code))
	}
	return strings.Join(words, " ")
}

func TestWhatADeletionTakesAlong(t *testing.T) {
	const root = "{apiVersion: v1, kind: ConfigMap, metadata: {name: root, uid: root}}"
	for _, test := range []struct {
		name, root, graph, want string
		doomed                  []types.UID
	}{
		{name: "nothing", graph: "Claim/free Secret/other Secret/theirs<other"},
		{name: "what is no data", graph: "Secret/key<root Pod/pod<root", want: "key 1 pods"},
		{name: "a pod that nothing makes again", graph: "Pod/bare<root", want: "bare 1 pods"},
		{name: "a claim far down", graph: "Widget/a<root Widget/b<a Claim/c<b", want: "c a b VolumesLost"},
		{name: "a claim with an owner that stays", graph: "Widget/other Claim/c<root,other"},
		{name: "a claim whose other owner is gone", graph: "Claim/c<root,gone", want: "c VolumesLost"},
		{name: "a claim whose other owner goes too", graph: "Widget/other Claim/c<root,other", doomed: []types.UID{"other"}, want: "c VolumesLost"},
		{name: "a claim by two ways", graph: "Widget/a<root Widget/b<a Claim/c<root,b", want: "c a b VolumesLost"},
		{name: "a pod's ephemeral volume", graph: "Pod/pod<root Claim/pod-scratch<pod", want: "1 pods"},
		{name: "another claim of a pod's", graph: "Pod/pod<root Claim/data-pod<pod", want: "data-pod 1 pods VolumesLost"},
		{name: "a Namespace and its contents", graph: "Namespace/ns<root Claim/c", want: "ns c DependentsLost VolumesLost"},
		{name: "a CRD and its objects", graph: "CRD/widgets.x<root Widget/w", want: "widgets.x w DependentsLost"},
		{name: "owners in a circle", graph: "Widget/a<root,b Widget/b<a"},
		{
			name: "what the objects of a CRD own", graph: "Widget/w Secret/key<w", want: "key",
			root: "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.x, uid: root}}",
		},
	} {
		if test.root == "" {
			test.root = root
		}
		if got := describe(effect.Of(effect.Write{Live: parse(t, test.root), Deletes: true}, graphOf(test.graph), test.doomed)); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestRetentionPolicies(t *testing.T) {
	db := func(replicas int, policy string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: ns, uid: db, ownerReferences: [{uid: cluster}]}, status: {replicas: %d},
  spec: {replicas: %[1]d, persistentVolumeClaimRetentionPolicy: {%s}, volumeClaimTemplates: [{metadata: {name: data}}]}}`, replicas, policy)
	}
	cluster := func(replicas int) string {
		return fmt.Sprintf("{apiVersion: x/v1, kind: Widget, metadata: {name: cluster, namespace: ns, uid: cluster}, spec: {replicas: %d}}", replicas)
	}
	volume := func(policy string) string {
		return "{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv}, status: {phase: Released}, spec: {persistentVolumeReclaimPolicy: " + policy + "}}"
	}
	graph := graphOf("Claim/data-db-0 Claim/data-db-1 Claim/data-db-7 Claim/data-db-other-1")
	graph.StatefulSets = append(graph.StatefulSets, parse(t, db(2, "whenScaled: Delete")))
	for _, test := range []struct {
		name, live, after string
		deletes, orphans  bool
		want              string
	}{
		{name: "scaling down", live: db(2, ""), after: db(1, ""), want: "1 pods"},
		{name: "scaling down under Delete", live: db(2, ""), after: db(1, "whenScaled: Delete"), want: "data-db-1 1 pods VolumesLost"},
		{name: "scaling down and back to Retain", live: db(2, "whenScaled: Delete"), after: db(1, ""), want: "1 pods"},
		{name: "scaling up", live: db(1, "whenScaled: Delete"), after: db(2, "whenScaled: Delete")},
		{name: "deleting", live: db(2, "whenScaled: Delete"), deletes: true, want: "2 pods"},
		{name: "deleting under Delete", live: db(2, "whenDeleted: Delete"), deletes: true, want: "data-db-0 data-db-1 data-db-7 2 pods VolumesLost"},
		{name: "orphaning under Delete", live: db(2, "whenDeleted: Delete"), after: db(2, "whenDeleted: Delete"), deletes: true, orphans: true},
		{name: "orphaning with fewer replicas", live: db(2, ""), after: db(1, "whenScaled: Delete"), deletes: true, orphans: true, want: "data-db-1 1 pods VolumesLost"},
		{name: "scaling an operator's resource down", live: cluster(2), after: cluster(1), want: "data-db-1 VolumesLost"},
		{name: "reclaiming a released volume", live: volume("Retain"), after: volume("Delete"), want: "pv VolumesLost"},
	} {
		write := effect.Write{Live: parse(t, test.live), After: parse(t, test.after), Deletes: test.deletes, Orphans: test.orphans}
		if got := describe(effect.Of(write, graph, nil)); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestASuccessorDoesNotOwnWhatWasOrphaned(t *testing.T) {
	set := parse(t, "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: root, uid: root}}")
	e := effect.Of(effect.Write{Live: set, After: set, Deletes: true, Orphans: true}, graphOf("Secret/mine<root Pod/pod<root Claim/data<root"), nil)
	if got := strings.Join(e.Notes(), "; "); got != "no longer owns Secret ns/mine" {
		t.Errorf("notes = %q", got)
	}
}

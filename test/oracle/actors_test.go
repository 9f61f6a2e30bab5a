package oracle_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/testkit"
)

// planted is a value that someone other than davit wrote. Claims, Namespaces and CRDs
// need no entry, because none that was ever seen may go.
type planted struct {
	key         key
	path, value string
}

// actor is one way of planting data at an object. It reports whether that was possible.
type actor struct {
	name string
	// kinds is empty if any will do.
	kinds  []string
	weight int
	act    func(*sequence, key) bool
}

var (
	ownerKinds = []string{configMap, widget, tenant, deployment, statefulSet}

	actors = []actor{
		{"label", nil, 1, func(s *sequence, k key) bool { return s.set(k, "metadata.labels."+s.newName()) }},
		{"annotation", nil, 1, func(s *sequence, k key) bool { return s.set(k, "metadata.annotations."+s.newName()) }},
		{"key", []string{configMap, secret}, 3, func(s *sequence, k key) bool { return s.set(k, "data."+s.newName()) }},
		{"filled placeholder", []string{configMap, secret}, 3, (*sequence).fillPlaceholder},
		{"value in a custom resource", []string{widget, tenant}, 2, func(s *sequence, k key) bool { return s.set(k, "spec."+s.newName()) }},
		{"object of the install's CRD", []string{crd}, 8, (*sequence).writeNote},
		{"owned claim", ownerKinds, 1, func(s *sequence, k key) bool { return s.own(k, s.newClaim(k)) }},
		{"claim owned through a chain", ownerKinds, 1, (*sequence).ownThroughChain},
		{"owned Namespace", []string{tenant}, 3, func(s *sequence, k key) bool {
			return s.own(k, parse("{apiVersion: v1, kind: Namespace, metadata: {name: %s-%s}}", s.name, s.newName()))
		}},
		{"owned CRD", []string{tenant}, 1, func(s *sequence, k key) bool {
			return s.own(k, openCRD(s.newName()+"."+s.name+".example.com", "Ledger", "Namespaced"))
		}},
		{"grown claim", []string{claim, statefulSet}, 3, (*sequence).growClaim},
		{"restored object", nil, 2, (*sequence).restore},
	}
)

// plant has a random actor act on one of the objects, and counts that under a heading.
func (s *sequence) plant(random *rand.Rand, heading string, targets []key) {
	if len(targets) == 0 {
		return
	}
	k := pick(random, targets)
	var able []actor
	for _, a := range actors {
		if a.kinds == nil || slices.Contains(a.kinds, k.kind) {
			able = append(able, slices.Repeat([]actor{a}, a.weight)...)
		}
	}
	// This ends, because a label can always be set.
	for {
		if a := pick(random, able); a.act(s, k) {
			s.count.add(heading, a.name)
			s.logf("  %s: %s at %s", heading, a.name, k)
			return
		}
	}
}

func (s *sequence) newName() string {
	s.serial++
	return fmt.Sprint("planted-", s.serial)
}

func (s *sequence) create(o object, manager string) object {
	k := keyOf(o)
	s.track(k)
	s.live[k] = must(client(s.cluster, k).Create(s.t.Context(), o, metav1.CreateOptions{FieldManager: manager}))(s.t)
	return s.live[k]
}

func (s *sequence) patch(k key, path string, value any, subresource ...string) {
	for _, name := range slices.Backward(strings.Split(path, ".")) {
		value = map[string]any{name: value}
	}
	body := must(json.Marshal(value))(s.t)
	s.live[k] = must(client(s.cluster, k).Patch(s.t.Context(), k.name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: "other"}, subresource...))(s.t)
}

func (s *sequence) set(k key, path string) bool {
	value := s.newName()
	if k.kind == secret && strings.HasPrefix(path, "data.") {
		value = base64.StdEncoding.EncodeToString([]byte(value))
	}
	s.patch(k, path, value)
	s.planted = append(s.planted, planted{k, path, value})
	return true
}

func (s *sequence) fillPlaceholder(k key) bool {
	value, exists := fieldsOf(s.live[k])["data.token"]
	return exists && value == "" && s.set(k, "data.token")
}

// writeNote uses every field that the CRD has now.
func (s *sequence) writeNote(definition key) bool {
	o := parse("{apiVersion: %[1]s.example.com/v1, kind: Note, metadata: {namespace: %[1]s, name: %s}, spec: {title: kept}}", s.name, s.newName())
	if fieldsOf(s.live[definition])[noteBodySchema] != "" {
		o.Object["spec"] = map[string]any{"title": "kept", "body": "precious"}
	}
	// The API server takes a moment to use a new schema, and until then would drop the field.
	testkit.Eventually(s.t, func() error {
		stored, err := client(s.cluster, keyOf(o)).Create(s.t.Context(), o, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && differ(fieldsOf(stored), fieldsOf(o), "spec") {
			return errors.New("the CRD's schema is not in use")
		}
		return err
	})
	for path, value := range fieldsOf(s.create(o, "other")).under("spec") {
		s.planted = append(s.planted, planted{keyOf(o), path, value})
	}
	return true
}

// namespaceFor returns where an object's namespaced dependents go.
func (s *sequence) namespaceFor(owner key) string {
	if owner.namespace == "" {
		return s.name
	}
	return owner.namespace
}

func (s *sequence) newClaim(owner key) object {
	return parse(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: %s, name: %s},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, s.namespaceFor(owner), s.newName())
}

func (s *sequence) own(owner key, dependent object) bool {
	o := s.live[owner]
	dependent.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Name: o.GetName(), UID: o.GetUID()}})
	s.owned = append(s.owned, keyOf(s.create(dependent, "other")))
	return true
}

func (s *sequence) ownThroughChain(k key) bool {
	link := parse("{apiVersion: %s/v1, kind: Widget, metadata: {namespace: %s, name: %s}}", sharedGroup, s.namespaceFor(k), s.newName())
	if k.kind == statefulSet {
		// It may be deleted with its dependents orphaned, which the garbage collector does only for kinds that it has learnt of.
		link.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(configMap))
	}
	return s.own(k, link) && s.own(keyOf(link), s.newClaim(k))
}

// disown removes the planted owner references, which would otherwise block every later uninstall.
func (s *sequence) disown() {
	for _, k := range s.owned {
		s.patch(k, "metadata.ownerReferences", nil)
		s.logf("  the owner of %s lets go of it", k)
	}
	s.owned = nil
}

// growClaim does what a resizing controller and a storage driver do between them.
func (s *sequence) growClaim(k key) bool {
	if k.kind == statefulSet {
		claims := claimsOf(k, fieldsOf(s.live[k])[claimTemplateName], 1)
		if len(claims) == 0 {
			return false
		}
		k = claims[0]
	}
	if s.class != growingClass {
		return false
	}
	grown := fmt.Sprint(fieldsOf(s.live[k]).number(claimSize)>>30+1, "Gi")
	s.patch(k, claimSize, grown)
	s.patch(k, "status.capacity.storage", grown, "status")
	s.planted = append(s.planted, planted{k, claimSize, grown})
	return true
}

// restore leaves an object as a backup without managedFields would. Where deleting it
// would itself lose data or pods, only its managedFields are cleared.
func (s *sequence) restore(k key) bool {
	if k.outlivesInstall() || slices.Contains([]string{deployment, statefulSet, service}, k.kind) || len(s.live.dependents(k)) > 0 {
		s.patch(k, "metadata.managedFields", []any{map[string]any{}})
		return true
	}
	saved := s.live[k].DeepCopy()
	saved.SetUID("")
	saved.SetResourceVersion("")
	saved.SetManagedFields(nil)
	must(0, client(s.cluster, k).Delete(s.t.Context(), k.name, metav1.DeleteOptions{}))(s.t)
	s.create(saved, "restorer")
	return true
}

// applyByHand makes an object in one of the three ways that kubectl has.
func (s *sequence) applyByHand(p *part) {
	o, k := p.object.DeepCopy(), p.key()
	manager := pick(s.random, []string{"kubectl", "kubectl-create", "kubectl-client-side-apply"})
	s.logf("  %s makes %s", manager, p.describe(nil))
	switch manager {
	case "kubectl":
		s.track(k)
		must(client(s.cluster, k).Apply(s.t.Context(), k.name, o, metav1.ApplyOptions{FieldManager: manager}))(s.t)
		return
	case "kubectl-client-side-apply":
		o.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: string(must(o.MarshalJSON())(s.t))})
	}
	s.create(o, manager)
}

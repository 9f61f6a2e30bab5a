package plan

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// serviceAnnotation on a pod template rolls a StatefulSet's pods, which keep their old subdomain until they restart.
const serviceAnnotation = "davit.dev/service-name"

// Grow is the step that asks for more space in a claim.
type Grow struct {
	Place
	Size string
}

func (Grow) op() {}

// RetainClaims is the step that switches a StatefulSet's retention policy off before it is deleted to be made again.
// Orphaning takes its owner references off the claims, but a controller that has not heard of it yet would put them back.
type RetainClaims struct{ Place }

func (RetainClaims) op() {}

// Retaining returns a StatefulSet whose claims outlive it, or nil if they do already.
func Retaining(live *unstructured.Unstructured) *unstructured.Unstructured {
	path := []string{"spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted"}
	if live == nil || text(live, path...) != "Delete" {
		return nil
	}
	retaining := live.DeepCopy()
	_ = unstructured.SetNestedField(retaining.Object, "Retain", path...)
	return retaining
}

func hasBeenSeen(live *unstructured.Unstructured) ready.State {
	if live == nil {
		return ready.State{Ready: true}
	}
	observed, _ := valueAt(live, "status", "observedGeneration").(int64)
	return ready.State{Ready: observed >= live.GetGeneration(), Message: "its controller has yet to see that its claims are retained"}
}

// Remade is a StatefulSet that is created again, and asks about its claims.
type Remade struct {
	Live, After *unstructured.Unstructured
}

// ClaimFacts is one claim of a Remade StatefulSet.
type ClaimFacts struct {
	*unstructured.Unstructured
	// Refusal is the server's reason for not letting it grow, where it must.
	Refusal string
}

func claimTemplates(statefulSet *unstructured.Unstructured) map[string]*unstructured.Unstructured {
	templates := map[string]*unstructured.Unstructured{}
	for _, template := range itemsAt(statefulSet, "spec", "volumeClaimTemplates") {
		templates[template.GetName()] = template
	}
	return templates
}

// GrowsTo returns the size that a claim of the StatefulSet must grow to, or "".
func (r Remade) GrowsTo(claim *unstructured.Unstructured) string {
	name, _, ok := effect.ClaimOf(r.After, claim.GetName())
	if !ok {
		return ""
	}
	size := []string{"spec", "resources", "requests", "storage"}
	wanted, _ := fields.Quantity(valueAt(claimTemplates(r.After)[name], size...))
	if has, _ := fields.Quantity(valueAt(claim, size...)); has.Cmp(wanted) >= 0 {
		return ""
	}
	return wanted.String()
}

// reviewOrdinals blocks a change of a StatefulSet's first ordinal that starts pods on new claims, and leaves the claims of others unused.
func (d *Draft) reviewOrdinals(o *object) {
	if !o.IsStatefulSet() || o.write.After == nil || len(claimTemplates(o.live)) == 0 {
		return
	}
	span := func(statefulSet *unstructured.Unstructured) (first, end int64) {
		first, _ = valueAt(statefulSet, "spec", "ordinals", "start").(int64)
		replicas, _ := valueAt(statefulSet, "spec", "replicas").(int64)
		return first, first + replicas
	}
	was, wasEnd := span(o.live)
	if first, end := span(o.write.After); wasEnd > was && end > first && (first > was && end > wasEnd || first < was && end < wasEnd) {
		d.note(ClaimTemplateChanged.On(o.String(), "its first ordinal goes from %d to %d, so pods would start on other volumes, and leave their data behind", was, first).
			WithFix("Keep spec.ordinals.start.").Or("Or add %s.", ClaimTemplateChanged.Allow(o.String())))
	}
}

// reviewNewKind blocks a workload that replaces one of the same name and another kind, and that starts on claims of which the old one used none.
func (d *Draft) reviewNewKind(o *object) {
	if o.live != nil || !usesClaims(o.Ref, o.Manifest) || d.plan.Operation == record.Rollback {
		return
	}
	usedBy := func(workload *unstructured.Unstructured) (names []string) {
		for _, claim := range d.state.Claims[o.Namespace] {
			if _, _, made := effect.ClaimOf(workload, claim.Name); made || slices.Contains(effect.MountedClaims(workload), claim.Name) {
				names = append(names, claim.Name)
			}
		}
		return names
	}
	for _, l := range d.leaving {
		if l.Name != o.Name || l.Namespace != o.Namespace || l.write.Action != Delete || !l.IsWorkload() {
			continue
		}
		if left := usedBy(l.live); len(left) > 0 && len(usedBy(o.Manifest)) == 0 {
			d.note(ClaimTemplateChanged.On(o.String(), "it replaces a %s, and its pods would start on other, empty volumes, leaving their data in %s", l.Kind, prose.Some(left, 3)).
				WithFix("Keep the kind, or have it mount the old claim.").Or("Or add %s.", ClaimTemplateChanged.Allow(o.String())))
		}
	}
}

// reviewClaims has a StatefulSet's claims follow its templates, and blocks where they cannot.
func (d *Draft) reviewClaims(o *object, claims []ClaimFacts) {
	before, after := claimTemplates(o.live), claimTemplates(o.write.After)
	block := func(fix, format string, args ...any) {
		d.note(ClaimTemplateChanged.On(o.String(), format, args...).WithFix("%s %s.", fix, ClaimTemplateChanged.Allow(o.String())))
	}
	had, has := slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after))
	if replicas, _ := valueAt(o.live, "status", "replicas").(int64); !slices.Equal(had, has) && (replicas > 0 || len(claims) > 0) {
		// A pod's volumes cannot change, and the controller waits for ever on one that lacks a claim.
		o.orphans = false
		block("Keep the templates' names. Or, to stop all its pods and start them on the new volumes, leaving the old claims, add",
			"its volume claim templates %q become %q, so its pods would restart on other, empty volumes", had, has)
	}
	var refused, unlike []string
	for _, claim := range claims {
		name, _, _ := effect.ClaimOf(o.live, claim.GetName())
		unlike = append(unlike, departures(before[name], after[name], claim.Unstructured)...)
		switch size := (Remade{o.live, o.write.After}).GrowsTo(claim.Unstructured); {
		case size == "":
		case claim.Refusal != "":
			refused = append(refused, fmt.Sprintf("%s cannot grow to %s: %s", claim.GetName(), size, claim.Refusal))
		default:
			o.grows = append(o.grows, Grow{Place: Locate(d.state.Cluster, release.RefOf(claim.Unstructured))[0], Size: size})
		}
	}
	const onlyNew = "Keep the old value. Or, to change the template for new claims only, add"
	if len(refused) > 0 {
		block(onlyNew, "claim %s", prose.Some(refused, 1))
	}
	if slices.Sort(unlike); len(unlike) > 0 {
		block(onlyNew, "a volume claim template changes in %s, which its claims cannot follow", prose.Some(slices.Compact(unlike), 3))
	}
	if o.orphans {
		o.row.Note = "made again around its running pods, because " + o.row.Note
		changes := !hasTemplateOf(o.live, o.write.After) || text(o.live, "spec", "serviceName") != text(o.write.After, "spec", "serviceName")
		if changes && text(o.write.After, "spec", "updateStrategy", "type") != "OnDelete" {
			o.row.remark("then they roll")
		}
	}
}

// departures returns what a template newly asks for, apart from size, and a claim does not have.
func departures(before, after, claim *unstructured.Unstructured) []string {
	if before == nil || after == nil {
		return nil
	}
	var paths []string
	for _, field := range []string{"storageClassName", "accessModes", "volumeMode", "volumeAttributesClassName"} {
		want := valueAt(after, "spec", field)
		if want != nil && !reflect.DeepEqual(want, valueAt(before, "spec", field)) && !reflect.DeepEqual(want, valueAt(claim, "spec", field)) {
			paths = append(paths, "spec."+field)
		}
	}
	return paths
}

// PodLabels returns the labels that a StatefulSet's pods need in order to be adopted by its successor.
func PodLabels(former, successor *unstructured.Unstructured) map[string]string {
	if !release.RefOf(former).IsStatefulSet() || reflect.DeepEqual(valueAt(former, "spec", "selector"), valueAt(successor, "spec", "selector")) {
		return nil
	}
	needed, _, _ := unstructured.NestedStringMap(successor.Object, "spec", "selector", "matchLabels")
	return needed
}

func canAdoptPods(former, successor *unstructured.Unstructured) bool {
	var wanted metav1.LabelSelector
	given, _ := valueAt(successor, "spec", "selector").(map[string]any)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(given, &wanted) != nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(&wanted)
	has, _, _ := unstructured.NestedStringMap(former.Object, "spec", "template", "metadata", "labels")
	return err == nil && selector.Matches(labels.Merge(has, PodLabels(former, successor)))
}

func rollForService(former, successor *unstructured.Unstructured) {
	if name := text(successor, "spec", "serviceName"); release.RefOf(former).IsStatefulSet() && name != text(former, "spec", "serviceName") {
		_ = unstructured.SetNestedField(successor.Object, name, "spec", "template", "metadata", "annotations", serviceAnnotation)
	}
}

func sameTemplates(a, b *unstructured.Unstructured) bool {
	return slices.Equal(slices.Sorted(maps.Keys(claimTemplates(a))), slices.Sorted(maps.Keys(claimTemplates(b))))
}

// Grown returns a claim that asks for at least a size.
func Grown(claim *unstructured.Unstructured, size string) *unstructured.Unstructured {
	grown, path := claim.DeepCopy(), []string{"spec", "resources", "requests", "storage"}
	wanted, _ := fields.Quantity(size)
	if has, _ := fields.Quantity(valueAt(claim, path...)); has.Cmp(wanted) < 0 {
		_ = unstructured.SetNestedField(grown.Object, size, path...)
	}
	return grown
}

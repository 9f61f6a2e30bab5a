// Package fields works out which fields of a live object are an install's, and what
// the object becomes under a new manifest. It does no I/O and needs no schema.
package fields

import (
	"bytes"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const (
	// Patcher is the field manager of davit's passing edits, which the next apply undoes.
	Patcher = "davit-patch"
	// Carrier is the field manager of values that davit keeps for others: those of an
	// object that was made again, and those that an earlier install left behind.
	Carrier = "davit-carried"
)

// History is what an install knows of an object's past.
type History struct {
	// Priors is the manifests that may be in force: the install's recorded ones, or a predecessor's.
	Priors []*unstructured.Unstructured
	// Predecessors is the field managers of an installer that keeps no manifest.
	// What they own stands for one.
	Predecessors []string
	// Foreign means that another install applied the object, under the same manager's name.
	Foreign bool
}

// Owners is the managers of a live object, as one applier sees them.
type Owners struct {
	History
	manager string
	live    *unstructured.Unstructured
	entries []metav1.ManagedFieldsEntry
}

// OwnersOf reads live's managers for an applier.
func OwnersOf(live *unstructured.Unstructured, manager string, history History) Owners {
	return Owners{History: history, manager: manager, live: live, entries: live.GetManagedFields()}
}

// role is what an entry of managedFields is to the install.
type role int

const (
	other role = iota
	// applier is the install's last apply.
	applier
	// inherited fields are the install's, although an apply would not remove them.
	inherited
	// neutral is the patch that precedes an apply, and writes of a status. Neither says who wants a value.
	neutral
)

func (o Owners) roleOf(entry metav1.ManagedFieldsEntry) role {
	switch {
	case entry.Subresource == "status":
		return neutral
	case entry.Subresource != "":
		return other
	case entry.Manager == Patcher || slices.Contains(o.Predecessors, entry.Manager) && !o.isApplier(entry):
		return inherited
	case entry.Manager != o.manager || o.Foreign:
		return other
	case o.isApplier(entry):
		return applier
	}
	return neutral
}

func (o Owners) isApplier(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == o.manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

// Exclusive reports whether the last apply accounts for all that was written, so that
// its entry says which fields are the install's, and no recorded manifest need be read.
func (o Owners) Exclusive() bool {
	return len(o.entries) > 0 && !slices.ContainsFunc(o.entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource != "status" && entry.Manager != Patcher && !o.isApplier(entry)
	})
}

// others returns the entries of those, apart from the install, who own a field.
func (o Owners) others(path fieldpath.Path) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(slices.Clone(o.entries), func(entry metav1.ManagedFieldsEntry) bool {
		return o.roleOf(entry) != other || !setOf(entry).Has(path)
	})
}

func (o Owners) installOwns(path fieldpath.Path) bool {
	return slices.ContainsFunc(o.entries, func(entry metav1.ManagedFieldsEntry) bool {
		role := o.roleOf(entry)
		return (role == applier || role == inherited) && setOf(entry).Has(path)
	})
}

// byHand tells a person's edit, which is put back, from a controller's.
func byHand(manager string) bool {
	return strings.HasPrefix(manager, "kubectl") || manager == "k9s" || manager == "oc"
}

func isEditor(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == "kubectl-patch" || entry.Manager == "kubectl-edit" || entry.Manager == "kubectl-create"
}

// EditedByProgram reports whether a program other than kubectl has set a field since an earlier state of the object.
// A manager that has only lost fields keeps its time.
func (o Owners) EditedByProgram(then *unstructured.Unstructured) bool {
	return slices.ContainsFunc(o.entries, func(entry metav1.ManagedFieldsEntry) bool {
		return o.roleOf(entry) == other && !byHand(entry.Manager) && !slices.ContainsFunc(then.GetManagedFields(), func(was metav1.ManagedFieldsEntry) bool {
			return was.Manager == entry.Manager && was.Time.Equal(entry.Time) && setOf(entry).Difference(setOf(was)).Empty()
		})
	})
}

func setOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := fieldpath.NewSet()
	if entry.FieldsV1 != nil {
		// The server wrote it; what cannot be read owns nothing.
		_ = set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes()))
	}
	return set
}

// Released returns the managedFields in which no apply is the install's any more. The
// next apply then removes nothing, so a patch that carries them is the whole change.
func (o Owners) Released() []metav1.ManagedFieldsEntry {
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range o.entries {
		if o.isApplier(entry) || o.roleOf(entry) == inherited {
			// The entry is renamed and not dropped, because the server ignores an empty list.
			if entry.Manager = o.manager; o.Foreign {
				entry.Manager = Carrier
			}
			entry.Operation = metav1.ManagedFieldsOperationUpdate
		}
		entries = append(entries, entry)
	}
	return entries
}

// DropsConversion reports whether applying a CRD ends its webhook conversion.
// A manifest that is silent on conversion leaves another manager's in place.
func (o Owners) DropsConversion(manifest *unstructured.Unstructured) bool {
	strategyOf := func(crd *unstructured.Unstructured) any { return mapAt(crd.Object, "spec", "conversion")["strategy"] }
	if manifest.GetKind() != "CustomResourceDefinition" || strategyOf(o.live) != "Webhook" {
		return false
	}
	if strategy := strategyOf(manifest); strategy != nil {
		return strategy == "None"
	}
	return len(o.others(fieldpath.MakePathOrDie("spec", "conversion", "strategy"))) == 0 ||
		slices.ContainsFunc(o.Priors, func(prior *unstructured.Unstructured) bool { return strategyOf(prior) == "Webhook" })
}

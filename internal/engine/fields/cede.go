package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Helm is the field manager of the helm program.
const Helm = "helm"

// CededTo returns the managedFields in which the install's last apply is another manager's, and that
// manager's alone. Its next apply then meets no conflict, and removes the fields that it leaves out.
func (o Owners) CededTo(manager string) []metav1.ManagedFieldsEntry {
	at := slices.IndexFunc(o.entries, o.isApplier)
	if at < 0 {
		return o.entries
	}
	ceded, applied := o.entries[at], setOf(o.entries[at])
	ceded.Manager = manager
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range o.entries {
		switch {
		case entry.Subresource != "":
		case entry.Operation == metav1.ManagedFieldsOperationApply && entry.Manager == manager, o.isApplier(entry):
			// A manager has one apply. What an older one still owns, the install has left to others.
			continue
		case entry.APIVersion == ceded.APIVersion:
			rest := setOf(entry).Difference(applied)
			if rest.Empty() {
				continue
			}
			entry.FieldsV1 = fieldsV1(rest)
		}
		entries = append(entries, entry)
	}
	return append(entries, ceded)
}

// Disowned returns the managedFields in which the install's values are no longer those of any install.
func (o Owners) Disowned() []metav1.ManagedFieldsEntry {
	if !slices.ContainsFunc(o.entries, o.isApplier) {
		return o.entries
	}
	o.Foreign = true
	return o.Released()
}

func fieldsV1(set *fieldpath.Set) *metav1.FieldsV1 {
	data, _ := set.ToJSON() // It was read from JSON.
	return metav1.NewFieldsV1(string(data))
}

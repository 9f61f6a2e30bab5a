package objects

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/manifest"
)

const (
	// converter owns the converted fields that no one manager had before.
	converter = "davit-convert"
	// trustee, followed by an applier's name, owns them until they are handed to that.
	trustee = converter + " for "
	// maxManager is the longest name that the server takes.
	maxManager = 128
)

func statusSet() *fieldpath.Set { return fieldpath.NewSet(fieldpath.MakePathOrDie("status")) }

// ManagerFor returns the name under which to convert an object, since the server gives the changed fields to the writer. They should
// stay with the manager that had them, whose next apply then meets no conflict and can remove them. If several had some, none gets them:
// a field that is given to the wrong one could be pruned.
func ManagerFor(entries []metav1.ManagedFieldsEntry, before, after map[string]any) string {
	names := map[string]bool{}
	for _, c := range ownedChanges(entries, before, after, false) {
		for _, entry := range c.owners {
			if entry.Operation == metav1.ManagedFieldsOperationApply {
				entry.Manager = trustee + entry.Manager
			}
			names[entry.Manager] = true
		}
	}
	for name := range names {
		if len(names) == 1 && len(name) <= maxManager {
			return name
		}
	}
	return converter
}

// change is a value that differs between two states of an object, with the entries that own it.
type change struct {
	old    any
	owners []metav1.ManagedFieldsEntry
}

func ownedChanges(entries []metav1.ManagedFieldsEntry, before, after map[string]any, withStatus bool) (changes []change) {
	sets, all := make([]*fieldpath.Set, len(entries)), &fieldpath.Set{}
	for i, entry := range entries {
		// The server has validated them.
		if sets[i], _ = setOf(entry.FieldsV1); !withStatus {
			sets[i] = sets[i].RecursiveDifference(statusSet())
		}
		all = all.Union(sets[i])
	}
	// Whoever made a map does not own what others have put in it.
	all.Leaves().Iterate(func(path fieldpath.Path) {
		if c := (change{old: valueAt(before, path)}); !manifest.Equal(c.old, valueAt(after, path)) {
			for i, entry := range entries {
				if sets[i].Has(path) {
					c.owners = append(c.owners, entry)
				}
			}
			changes = append(changes, c)
		}
	})
	return changes
}

// VersionsOfChanges returns the versions in which the values that differ between two states of an object may have been written.
// An applier in one of the old versions settles it, since that has stated the whole value. One in a newer version may only have read it there.
func VersionsOfChanges(entries []metav1.ManagedFieldsEntry, before, after map[string]any, old []string) (names []string) {
	applies := func(e metav1.ManagedFieldsEntry) bool { return e.Operation == metav1.ManagedFieldsOperationApply }
	for _, c := range ownedChanges(entries, before, after, true) {
		at := slices.IndexFunc(c.owners, func(e metav1.ManagedFieldsEntry) bool {
			return applies(e) && slices.Contains(old, versions.NameIn(e.APIVersion))
		})
		if _, isList := c.old.([]any); at >= 0 {
			c.owners = c.owners[at : at+1]
		} else if isList && c.owners[0].Subresource == "" && !slices.ContainsFunc(c.owners, applies) {
			// An edit of one item takes the whole list from whoever wrote the rest.
			names = append(names, VersionsWritten(entries, false)...)
		}
		for _, owner := range c.owners {
			names = append(names, versions.NameIn(owner.APIVersion))
		}
	}
	return names
}

// VersionsWritten returns the versions in which anything but an object's metadata has been written.
func VersionsWritten(entries []metav1.ManagedFieldsEntry, withStatus bool) (names []string) {
	for _, entry := range entries {
		set, _ := setOf(entry.FieldsV1) // The server has validated it.
		if set = set.RecursiveDifference(fieldpath.NewSet(fieldpath.MakePathOrDie("metadata"))); !withStatus {
			set = set.RecursiveDifference(statusSet())
		}
		if !set.Empty() {
			names = append(names, versions.NameIn(entry.APIVersion))
		}
	}
	return names
}

func valueAt(node any, path fieldpath.Path) any {
	for _, step := range path {
		fields, _ := node.(map[string]any)
		items, _ := node.([]any)
		if node = nil; step.FieldName != nil {
			node = fields[*step.FieldName]
		}
		for i, item := range items {
			if selects(step, i, item) {
				node = item
			}
		}
	}
	return node
}

func selects(step fieldpath.PathElement, index int, item any) bool {
	fields, _ := item.(map[string]any)
	switch {
	case step.Key != nil:
		return !slices.ContainsFunc(*step.Key, func(key value.Field) bool { return !value.Equals(key.Value, value.NewValueInterface(fields[key.Name])) })
	case step.Value != nil:
		return value.Equals(*step.Value, value.NewValueInterface(item))
	}
	return step.Index != nil && *step.Index == index
}

// HandedBack returns managedFields with the fields that are kept for an applier given to it, or nil if there are none.
func HandedBack(entries []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
	at := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(e.Manager, trustee) })
	if at < 0 {
		return nil, nil
	}
	entries = slices.Clone(entries)
	kept := &entries[at]
	set, err := setOf(kept.FieldsV1)
	if err != nil {
		return nil, err
	}
	kept.Manager, kept.Operation = strings.TrimPrefix(kept.Manager, trustee), metav1.ManagedFieldsOperationApply
	if kept.FieldsV1, err = fieldsOf(set.RecursiveDifference(statusSet())); err != nil {
		return nil, err
	}
	for i, e := range entries {
		if e.Manager == kept.Manager && e.Operation == kept.Operation && e.Subresource == "" {
			// An applier has one entry, and its fields are now those of the new version.
			entries[i].APIVersion = kept.APIVersion
		}
	}
	return Relabel(entries, "", func(string) bool { return false })
}

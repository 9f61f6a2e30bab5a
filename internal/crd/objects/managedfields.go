package objects

import (
	"bytes"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Relabel returns managedFields with the entries that leaving selects moved to
// another apiVersion, so that their managers keep what they own. Entries that
// then have the same identity are merged.
func Relabel(entries []metav1.ManagedFieldsEntry, to string, leaving func(apiVersion string) bool) ([]metav1.ManagedFieldsEntry, error) {
	var out []metav1.ManagedFieldsEntry
	for _, entry := range entries {
		if leaving(entry.APIVersion) {
			entry.APIVersion = to
		}
		twin := slices.IndexFunc(out, twinOf(entry))
		if twin < 0 {
			out = append(out, entry)
			continue
		}
		fields, err := union(out[twin].FieldsV1, entry.FieldsV1)
		if err != nil {
			return nil, fmt.Errorf("merge the managedFields of %s: %w", entry.Manager, err)
		}
		if out[twin].FieldsV1 = fields; out[twin].Time.Before(entry.Time) {
			out[twin].Time = entry.Time
		}
	}
	return out, nil
}

func union(parts ...*metav1.FieldsV1) (*metav1.FieldsV1, error) {
	all := &fieldpath.Set{}
	for _, part := range parts {
		set, err := setOf(part)
		if err != nil {
			return nil, err
		}
		all = all.Union(set)
	}
	return fieldsOf(all)
}

func fieldsOf(set *fieldpath.Set) (*metav1.FieldsV1, error) {
	raw, err := set.ToJSON()
	if err != nil {
		return nil, err
	}
	merged := &metav1.FieldsV1{}
	return merged, merged.UnmarshalJSON(raw)
}

func setOf(fields *metav1.FieldsV1) (*fieldpath.Set, error) {
	set := &fieldpath.Set{}
	if fields == nil {
		return set, nil
	}
	raw, err := fields.MarshalJSON()
	if err != nil {
		return set, err
	}
	return set, set.FromJSON(bytes.NewReader(raw))
}

// twinOf returns a test for the entry of the same manager, operation, subresource and version.
func twinOf(entry metav1.ManagedFieldsEntry) func(metav1.ManagedFieldsEntry) bool {
	return func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == entry.Manager && e.Operation == entry.Operation && e.Subresource == entry.Subresource && e.APIVersion == entry.APIVersion
	}
}

package objects

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/davit-k8s/davit/internal/crd/versions"
)

// AppliedIn returns the version in which kubectl last applied an object on the client's side, or "".
func AppliedIn(object metav1.Object) string {
	var applied metav1.TypeMeta
	if json.Unmarshal([]byte(object.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied) != nil {
		return ""
	}
	return versions.NameIn(applied.APIVersion)
}

// MayBeWrittenIn reports whether anything but an object's metadata may have been written in one of some versions.
// The server empties managedFields when a write has a field that their version lacks, so none is no proof.
func MayBeWrittenIn(object metav1.Object, names []string) bool {
	among := func(name string) bool { return slices.Contains(names, name) }
	if entries := object.GetManagedFields(); len(entries) > 0 {
		return slices.ContainsFunc(VersionsWritten(entries, true), among)
	}
	applied := AppliedIn(object)
	return applied == "" || among(applied)
}

// FirstEntry returns managedFields that own no value, and have the server record an object's writes again.
func FirstEntry(apiVersion string) []metav1.ManagedFieldsEntry {
	fields, _ := fieldsOf(fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "annotations"))) // It is a constant.
	return []metav1.ManagedFieldsEntry{{Manager: converter, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: apiVersion, FieldsType: "FieldsV1", FieldsV1: fields}}
}

// IsOwned reports whether a manager has the value at a path of keys and indexes, or the whole of a list that it is in.
func IsOwned(entries []metav1.ManagedFieldsEntry, object any, path []any) bool {
	return slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) (owned bool) {
		set, _ := setOf(entry.FieldsV1) // The server has validated it.
		set.Leaves().Iterate(func(leaf fieldpath.Path) { owned = owned || covers(leaf, object, path) })
		return owned
	})
}

func covers(leaf fieldpath.Path, node any, path []any) bool {
	if len(leaf) == 0 || len(path) == 0 {
		_, isList := node.([]any)
		return len(path) == 0 || isList
	}
	switch step := path[0].(type) {
	case string:
		return leaf[0].FieldName != nil && *leaf[0].FieldName == step && covers(leaf[1:], node.(map[string]any)[step], path[1:])
	case int:
		item := node.([]any)[step]
		return selects(leaf[0], step, item) && covers(leaf[1:], item, path[1:])
	}
	return false
}

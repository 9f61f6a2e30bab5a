package model

import (
	"maps"
	"slices"
	"sync"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/davit-k8s/davit/internal/release"
)

// Snapshot is the groups, CSVs and namespaces at one moment. Passes share it, and its
// objects share their content with the cache: copy whatever is to be changed.
type Snapshot struct {
	Namespaces map[string]*corev1.Namespace
	Groups     map[string][]*group
	// CSVs is oldest first, and so are those of each namespace.
	CSVs   []*csv
	csvsIn map[string][]*csv

	// scopes is by namespace, for those with a group.
	scopes    map[string]Scope
	conflicts func() map[*csv]*State
	// declared is the CSVs' properties, by the text of their annotation.
	declared map[string]func() []release.Property
}

// NewSnapshot indexes the objects, and sorts groups and csvs in place.
func NewSnapshot(namespaces []*corev1.Namespace, groups []*group, csvs []*csv) *Snapshot {
	w := &Snapshot{
		Namespaces: make(map[string]*corev1.Namespace, len(namespaces)), Groups: make(map[string][]*group, len(groups)),
		CSVs: csvs, csvsIn: make(map[string][]*csv, len(groups)), scopes: make(map[string]Scope, len(groups)),
	}
	for _, namespace := range namespaces {
		w.Namespaces[namespace.Name] = namespace
	}
	slices.SortFunc(groups, ByAge)
	for _, g := range groups {
		w.Groups[g.Namespace] = append(w.Groups[g.Namespace], g)
	}
	for namespace := range w.Groups {
		w.scopes[namespace] = w.ScopeIn(namespace)
	}
	w.conflicts = sync.OnceValue(w.settleAPIs)
	slices.SortFunc(w.CSVs, ByAge)
	for _, c := range w.CSVs {
		w.csvsIn[c.Namespace] = append(w.csvsIn[c.Namespace], c)
	}
	return w
}

// With returns the snapshot as it would be with one more CSV.
func (w *Snapshot) With(c *csv) *Snapshot {
	other := *w
	other.CSVs, other.conflicts = append(slices.Clone(w.CSVs), c), sync.OnceValue(other.settleAPIs)
	other.csvsIn = maps.Clone(w.csvsIn)
	other.csvsIn[c.Namespace] = append(slices.Clone(w.csvsIn[c.Namespace]), c)
	return &other
}

// IsOpen reports whether objects can be made in a namespace.
func (w *Snapshot) IsOpen(namespace string) bool {
	return w.Namespaces[namespace] != nil && !Terminating(w.Namespaces[namespace])
}

// CSV returns the CSV with a namespace and name, or nil.
func (w *Snapshot) CSV(namespace, name string) *csv {
	if i := slices.IndexFunc(w.csvsIn[namespace], func(c *csv) bool { return c.Name == name }); i >= 0 {
		return w.csvsIn[namespace][i]
	}
	return nil
}

// InstallOf returns the install that a CSV is a version of: that of the CSV it replaces, else its package's.
func (w *Snapshot) InstallOf(c *csv) release.ID {
	// The bound ends a circle of replacements.
	for range w.CSVs {
		earlier := c.Annotations[InstallAnnotation] == "" && c.Spec.Replaces != ""
		if !earlier || w.CSV(c.Namespace, c.Spec.Replaces) == nil {
			break
		}
		c = w.CSV(c.Namespace, c.Spec.Replaces)
	}
	return release.ID{Namespace: c.Namespace, Name: PackageOf(c, c.Spec.Version.String())}
}

// CSVsOf returns an install's CSVs: those that stay, and those being deleted.
func (w *Snapshot) CSVsOf(id release.ID) (living, leaving []*csv) {
	for _, c := range w.csvsIn[id.Namespace] {
		switch {
		case w.InstallOf(c) != id:
		case Terminating(c):
			leaving = append(leaving, c)
		default:
			living = append(living, c)
		}
	}
	return living, leaving
}

// Inherit reuses an earlier snapshot's parsed properties for the CSVs that have not changed. earlier may be nil.
func (w *Snapshot) Inherit(earlier *Snapshot) {
	w.declared = make(map[string]func() []release.Property, len(w.CSVs))
	for _, c := range w.CSVs {
		text := c.Annotations[PropertiesAnnotation]
		if earlier != nil && earlier.declared[text] != nil {
			w.declared[text] = earlier.declared[text]
		} else {
			w.declared[text] = sync.OnceValue(func() []release.Property { return slices.Clip(parseProperties(text)) })
		}
	}
}

func (w *Snapshot) propertiesOf(c *csv) []release.Property {
	if known := w.declared[c.Annotations[PropertiesAnnotation]]; known != nil {
		return known()
	}
	return declaredProperties(c)
}

// CRDsComingWith returns a CSV's own CRDs, and those of a neighbour that needs
// one of them in turn: otherwise each would wait for the other.
func (w *Snapshot) CRDsComingWith(c *csv) []string {
	var names []string
	for _, other := range w.CSVs {
		needsOurs := func(crd v1alpha1.CRDDescription) bool { return c.OwnsCRD(crd.Name) }
		if other == c || other.Namespace == c.Namespace && slices.ContainsFunc(other.Spec.CustomResourceDefinitions.Required, needsOurs) {
			for _, owned := range other.Spec.CustomResourceDefinitions.Owned {
				names = append(names, owned.Name)
			}
		}
	}
	return names
}

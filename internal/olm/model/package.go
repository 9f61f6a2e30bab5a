package model

import (
	"cmp"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// PackageOf returns a CSV's package: the one that it was installed as, else the one that it declares, else its name less its version.
func PackageOf(c metav1.Object, version string) string {
	if name := c.GetAnnotations()[InstallAnnotation]; name != "" {
		return name
	}
	for _, property := range declaredProperties(c) {
		var value struct{ PackageName string }
		if property.Type == catalog.PropertyPackage && json.Unmarshal(property.Value, &value) == nil && value.PackageName != "" {
			return value.PackageName
		}
	}
	return cmp.Or(bundle.PackageOf(c.GetName(), version), c.GetName())
}

// PropertyList is the content of PropertiesAnnotation.
type PropertyList struct {
	Properties []release.Property `json:"properties"`
}

func declaredProperties(c metav1.Object) []release.Property {
	return parseProperties(c.GetAnnotations()[PropertiesAnnotation])
}

func parseProperties(annotation string) []release.Property {
	var list PropertyList
	// What cannot be read declares nothing.
	_ = json.Unmarshal([]byte(annotation), &list)
	return list.Properties
}

// InstallFor returns the ID of the install that a Subscription asks for.
func InstallFor(sub *subscription) release.ID {
	return release.ID{Namespace: sub.Namespace, Name: sub.Spec.Package}
}

// InstalledName is the CSV that a record's latest revision is of.
func InstalledName(r *record.Record) string {
	if r == nil || r.Latest().Info.ManagerKind() != kindCSV {
		return ""
	}
	return r.Latest().Info.Manager.Name
}

// Installs lists the installs that a resolution for one install must consider. An install with a CSV
// is described by that CSV as soon as it exists. Any other install is described by its record.
func (w *Snapshot) Installs(own release.ID, records map[release.ID]*record.Record) []release.Info {
	var all []release.Info
	seen := map[release.ID]bool{}
	for _, c := range w.CSVs {
		id := w.InstallOf(c)
		if seen[id] {
			continue
		}
		seen[id] = true
		if newest := w.Newest(id, records[id]); newest != nil && (id == own || w.Exclusion(newest) == nil) {
			info := InfoOf(id, newest, w.propertiesOf(newest), w.ScopeIn(id.Namespace), ChoiceOf(newest, records[id]))
			// A finding's advice names the objects to change or delete.
			info.Manager = &release.Manager{Ref: RefTo(kindCSV, newest)}
			if r := records[id]; r != nil && r.Latest() != nil && r.Latest().Info.ManagerKind() == kindCSV {
				info.Manager.Source = r.Latest().Info.Manager.Source
			}
			all = append(all, info)
		}
	}
	for id, r := range records {
		if latest := r.Latest(); !seen[id] && id != own && latest.Info.ManagerKind() != kindCSV && Counts(r) {
			all = append(all, latest.Info)
		}
	}
	return all
}

// Newest returns the last of an install's chain of CSVs, or nil.
func (w *Snapshot) Newest(id release.ID, r *record.Record) *csv {
	living, _ := w.CSVsOf(id)
	if chain, _ := ChainOf(living, InstalledName(r)); len(chain) > 0 {
		return chain[len(chain)-1]
	}
	return nil
}

// InfoOf describes a CSV's install without rendering it. from is nil for a CSV that was applied by hand.
func InfoOf(id release.ID, c *csv, declared []release.Property, s Scope, from *Choice) release.Info {
	info := release.Info{
		ID: id, Package: id.Name, Version: c.Spec.Version.String(), Watch: s.Watch(),
		Origin: release.Origin{Bundle: c.Name}, Properties: declared,
	}
	if from != nil {
		info.Origin, info.DependsOn = from.origin(), from.DependsOn
	}
	if len(info.Properties) == 0 {
		for _, api := range OwnedAPIs(c) {
			info.Properties = append(info.Properties, release.Property{
				Type: catalog.PropertyGVK, Value: []byte(JSON(map[string]string{"group": api.Group, "version": api.Version, "kind": api.Kind})),
			})
		}
	}
	return info
}

// Counts reports whether a resolution must reckon with an install: it is there to stay, and runs something.
func Counts(r *record.Record) bool {
	return r.Latest().Status != record.Uninstalling && !r.Latest().Info.OnlyCRDs
}

package bundle

import (
	"fmt"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/davit-k8s/davit/internal/manifest"
)

func (m *Metadata) readCSV(d *manifest.Document) error {
	// Publishers get the apiVersion wrong, and no tool has ever looked at it.
	fields, _ := d.Value.(map[string]any)
	fields["apiVersion"] = v1alpha1.ClusterServiceVersionAPIVersion
	delete(fields, "status")
	if _, err := d.Object(); err != nil {
		return err
	}
	if err := normalizeVersion(d, fields); err != nil {
		return err
	}
	csv := &v1alpha1.ClusterServiceVersion{}
	if err := d.Decode(csv); err != nil {
		return err
	}
	m.CSV, m.Name, m.Version = csv, csv.Name, csv.Spec.Version.String()
	m.Replaces, m.Skips, m.SkipRange = csv.Spec.Replaces, csv.Spec.Skips, csv.Annotations[v1alpha1.SkipRangeAnnotationKey]
	m.Warnings = append(m.Warnings, d.Warnings...)
	return nil
}

// normalizeVersion accepts v1.2.3 and 1.10. The version is optional in a CSV
// that is applied by hand, and is then 0.0.0.
func normalizeVersion(d *manifest.Document, fields map[string]any) error {
	spec, _ := fields["spec"].(map[string]any)
	if spec["version"] == nil {
		return nil
	}
	text, isText := spec["version"].(string)
	if !isText {
		if text, isText = d.TextOf("spec", "version"); !isText {
			text = fmt.Sprint(spec["version"])
		}
	}
	version, err := semver.Parse(text)
	if err != nil {
		version, err = semver.ParseTolerant(text)
	}
	if err != nil {
		return d.Errorf([]any{"spec", "version"}, "spec.version %q is not a semantic version, such as 1.2.3", text)
	}
	spec["version"] = version.String()
	return nil
}

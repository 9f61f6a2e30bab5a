package backup

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// Summary is what a backup contains.
type Summary struct {
	// File is where it was written, which is not where it was asked for if that was taken.
	File    string   `json:"file"`
	CRDs    []string `json:"crds"`
	Objects int      `json:"objects"`
	// Findings says what could not be saved.
	Findings finding.List `json:"findings,omitempty"`
}

// Write saves live CRDs with all their objects, readable only by the user. The
// file appears whole or not at all. Write never replaces a file: a run that
// follows a killed one may find less to save than the first did. If path is
// taken, it writes NAME.2.EXT, NAME.3.EXT and so on.
func Write(ctx context.Context, c *kube.Client, path string, crds ...*versions.CRD) (Summary, error) {
	summary := Summary{CRDs: []string{}}
	file, err := writeNew(path, func(out io.Writer) error {
		w := writer{client: c, encoder: newEncoder(out)}
		if err := w.write(record{Format: formatName, Version: formatVersion, Created: time.Now().UTC().Truncate(time.Second)}); err != nil {
			return err
		}
		for _, crd := range crds {
			if err := w.crd(ctx, crd); err != nil {
				return err
			}
			summary.CRDs = append(summary.CRDs, crd.Name)
		}
		summary.Objects, summary.Findings = w.objects, w.findings
		return w.write(record{End: &counts{CRDs: len(crds)}})
	})
	if err != nil {
		return Summary{}, fmt.Errorf("write the backup %s: %w", path, err)
	}
	summary.File = file
	return summary, nil
}

type writer struct {
	*encoder
	client   *kube.Client
	findings finding.List
}

func (w *writer) crd(ctx context.Context, crd *versions.CRD) error {
	crd = fence.Without(crd).DeepCopy()
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	if err := w.write(record{CRD: crd}); err != nil {
		return err
	}
	for _, f := range Gaps(crd) {
		w.findings = append(w.findings, f.As(finding.Warning))
	}
	for i, version := range savedVersions(crd) {
		if err := w.each(ctx, crd, version, i > 0); err != nil {
			return err
		}
	}
	return nil
}

// savedVersions returns the version in which objects are saved, and then those of their views.
func savedVersions(crd *versions.CRD) []string {
	served := slices.DeleteFunc(viewsOf(crd), func(version string) bool { return !versions.Serves(crd, version) })
	return append([]string{versions.Readable(crd)}, served...)
}

// viewsOf returns the stored versions that have fields which the one that is saved lacks.
func viewsOf(crd *versions.CRD) []string {
	return slices.DeleteFunc(versions.Stored(crd), func(version string) bool {
		return len(check.Gap(crd, version, versions.Readable(crd))) == 0
	})
}

// Gaps says what a backup of some CRDs could not include, for a change that relies on one.
func Gaps(crds ...*versions.CRD) finding.List {
	var found finding.List
	for _, crd := range crds {
		for _, version := range viewsOf(crd) {
			if !versions.Serves(crd, version) {
				found = append(found, BackupPartial.On(release.CRDRef(crd.Name).String(),
					"objects may be stored in %s, which is not served; a backup cannot save the fields that only it has", version).
					WithFix("Set served: true on %s and run again.", version))
			}
		}
	}
	return found
}

func (w *writer) each(ctx context.Context, crd *versions.CRD, version string, isView bool) error {
	for object, err := range objects.All(ctx, w.client, crd, version) {
		if err != nil {
			return err
		}
		if err := w.writeObject(object, isView); err != nil {
			return err
		}
	}
	return nil
}

func (s Summary) String() string {
	return fmt.Sprintf("Saved %s and %s to %s.", prose.Count(len(s.CRDs), "CRD"), prose.Count(s.Objects, "object"), s.File)
}

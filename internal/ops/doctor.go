package ops

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// DoctorRequest says what to examine.
type DoctorRequest struct {
	// Namespace is where to look for a kind that the user may not list everywhere. Only, if it is set, is the one to report on.
	Namespace, Only string
	// NoCatalogs keeps it from reading any catalog.
	NoCatalogs bool
	// Connection and Wording are as in doctor.Options.
	Connection []string
	Wording    remedy.Wording
}

// Diagnosis is what is stuck or at risk.
type Diagnosis struct {
	// Healthy means that there are only notes.
	Healthy  bool              `json:"healthy"`
	Findings []*doctor.Finding `json:"findings"`
}

// Doctor examines the cluster. It only reads.
func (c *Cluster) Doctor(ctx context.Context, r DoctorRequest) (*Diagnosis, error) {
	options := doctor.Options{Namespace: r.Namespace, RecordNamespace: c.config.RecordNamespace, Connection: r.Connection, Wording: r.Wording}
	if l := c.offlineLoader(); !r.NoCatalogs {
		options.OpenCatalog = func(ctx context.Context, location string) (resolve.Catalog, error) {
			opened, err := l.OpenCatalogs(ctx, []string{location})
			if err != nil {
				return nil, err
			}
			return opened[0], nil
		}
	}
	found, err := doctor.Diagnose(ctx, c.previewer(&previews{noCatalogs: r.NoCatalogs}), options, r.Only)
	if err != nil {
		return nil, err
	}
	return &Diagnosis{Healthy: !slices.ContainsFunc(found, func(f *doctor.Finding) bool { return f.Severity != finding.Note }), Findings: orEmpty(found)}, nil
}

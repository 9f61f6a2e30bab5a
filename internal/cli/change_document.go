package cli

import (
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/ops"
)

// statusFailed is a run that ended with an error, whether or not it was rolled back.
const statusFailed ops.Status = "failed"

// changeDocument is what -o prints for every command that changes a cluster.
type changeDocument struct {
	Status ops.Status `json:"status"`
	// Digest is that of the first plan.
	Digest   string             `json:"digest,omitempty"`
	Route    []string           `json:"route,omitempty"`
	Installs []*ops.InstallPlan `json:"installs"`
	Changes  []ops.Change       `json:"changes"`
	Findings finding.List       `json:"findings"`
	ops.Details
	Backup     *ops.Backup `json:"backup,omitempty"`
	RolledBack bool        `json:"rolledBack,omitempty"`
	Error      string      `json:"error,omitempty"`
}

func newChangeDocument() changeDocument {
	return changeDocument{Status: ops.Unchanged, Installs: []*ops.InstallPlan{}, Changes: []ops.Change{}, Findings: finding.List{}}
}

func (d *changeDocument) add(plan *ops.Plan, diff bool) {
	if d.Digest == "" {
		d.Digest, d.Route, d.Details = plan.Digest, plan.Route, plan.Details
	}
	d.Installs = append(d.Installs, plan.Installs...)
	for _, change := range plan.Changes {
		if !diff && change.Action != ops.ActionConvert {
			change.Diff = nil
		}
		d.Changes = append(d.Changes, change)
	}
}

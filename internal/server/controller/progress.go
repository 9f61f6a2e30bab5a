package controller

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/davit-k8s/davit/internal/engine/apply"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Stage is how far the work towards an install's goal has got.
type Stage int

// The stages.
const (
	// Starting has nothing to report yet.
	Starting Stage = iota
	// Waiting is under way, and says what for.
	Waiting
	// Done has everything in place and ready.
	Done
	// Refused was stopped by findings, with nothing written.
	Refused
	// Failed stopped part-way, and is tried again.
	Failed
	// Stalled has written what it could, and something did not become ready.
	// It goes on when that changes.
	Stalled
)

// Progress is what a reconciler needs in order to report on an install.
type Progress struct {
	Stage    Stage
	Findings finding.List
	Waits    []apply.Wait
	Err      error
	// Revises is true of a run that brings something new, and Repairs of one that puts back what was there.
	Revises, Repairs bool
	Certificates     []certs.Issued
	// RolledBack means that a run that failed has been undone.
	RolledBack bool
	// Again is when to look again although nothing has happened, or zero.
	Again time.Time
}

// Applied reports whether all that remains, if anything, hangs on something becoming ready.
func (p Progress) Applied() bool {
	return p.Stage == Done || p.Stage == Stalled || p.Stage == Waiting && onlyReadiness(p.Waits)
}

func onlyReadiness(waits []apply.Wait) bool {
	return !slices.ContainsFunc(waits, func(w apply.Wait) bool { return !w.Readiness })
}

// Code is that of the first finding that refused the goal. It is empty at any other stage.
func (p Progress) Code() finding.Code {
	if blocking := p.Findings.Blocking(); p.Stage == Refused && len(blocking) > 0 {
		return blocking[0].Code
	}
	return ""
}

// Message says what stands in the way. It is for a tenant's eyes, so it names
// none of the objects stored under a CRD.
func (p Progress) Message(id release.ID) string {
	changed, gated := errors.AsType[*apply.ChangedError](p.Err)
	switch _, stored := errors.AsType[*apply.StoredObjectsError](p.Err); {
	case p.Stage == Refused:
		return Describe(p.Findings.Blocking())
	case stored && p.RolledBack:
		return fmt.Sprintf("a step on the objects of a CRD failed, so the change was rolled back, and is tried again later. An administrator can see why: %s", id.Command("history"))
	case stored:
		return fmt.Sprintf("a step on the objects of a CRD failed. An administrator can see why: %s", id.Command("status"))
	case gated:
		return "the cluster has changed since the plan was made, so it is planned again: " + Describe(changed.Findings)
	case p.Err != nil && len(p.Waits) == 0:
		return Explain(p.Err)
	}
	lines := make([]string, len(p.Waits))
	for i, w := range p.Waits {
		if w.Object.IsCRD() {
			w.Message = cmp.Or(w.Discreet, w.Message)
		}
		// Further details are a pod's events and logs, which not everyone who reads a status may see.
		lines[i] = strings.Join(append([]string{w.Object.String() + ": " + w.Message}, w.Details[:min(len(w.Details), 1)]...), "; ")
		if w.Object == (release.Ref{}) {
			lines[i] = w.Message
		}
	}
	return olm.Clip(strings.Join(lines, "\n"))
}

// Explain puts an error and its next step in a condition's message.
func Explain(err error) string { return olm.Clip(remedy.Describe(err, wording(model.Allowance{}))) }

// Describe puts findings in a condition's message, for a tenant's eyes.
func Describe(findings finding.List) string {
	lines := make([]string, len(findings))
	for i, f := range findings {
		if f.Discreet != "" {
			f.Cause = f.Discreet
		}
		lines[i] = f.String()
	}
	return olm.Clip(strings.Join(lines, "\n"))
}

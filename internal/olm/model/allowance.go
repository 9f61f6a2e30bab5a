package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// Allowance is what an object's annotation may waive for one version of an install.
type Allowance struct {
	Install release.ID
	Version string
	// On is the object that takes the annotation, and Given what that says now.
	On    release.Ref
	Given string
	// Tenant means that the install has an account, so it may take nothing from another.
	Tenant bool
}

// Permits reports whether the annotation can waive a code.
func (a Allowance) Permits(code finding.Code) bool {
	ofOwnership := []finding.Code{plan.OwnedByOther, plan.SharedObjectDiffers, plan.NotAdopted, plan.NameTaken, plan.DrivenElsewhere, plan.VersionShared, plan.SharedWebhookLost}
	if a.Tenant && slices.Contains(ofOwnership, code) {
		return false
	}
	return slices.ContainsFunc(finding.Definitions(), func(d finding.Definition) bool {
		return d.Code == code && !d.Unwaivable && !d.LosesData
	})
}

// Waivers returns the waivers in some annotation values that apply to this version. None of them permits a loss of data.
func (a Allowance) Waivers(values ...string) finding.Waivers {
	var waivers finding.Waivers
	for entry := range strings.SplitSeq(strings.Join(values, ","), ",") {
		code, version, _ := strings.Cut(strings.TrimSpace(entry), "@")
		if w, err := finding.ParseWaiver(code); err == nil && strings.TrimPrefix(version, "v") == a.Version && a.Permits(w.Code) {
			waivers = append(waivers, w)
		}
	}
	return waivers
}

// Adding returns the command that waives more codes, and keeps the waivers that are given.
func (a Allowance) Adding(codes ...finding.Code) remedy.Command {
	value := a.Given
	for _, code := range codes {
		value += fmt.Sprintf(",%s@%s", code, a.Version)
	}
	return release.Annotate(a.On, olm.AllowAnnotation, strings.TrimPrefix(value, ","))
}

// NeedsNoEdge returns a test for the versions that an annotation lets follow the installed one with no upgrade edge.
func NeedsNoEdge(annotations map[string]string) func(version string) bool {
	return func(version string) bool {
		return Allowance{Version: version}.Waivers(annotations[olm.AllowAnnotation]).Cover(resolve.UpgradeEdgeMissing.On("", ""))
	}
}

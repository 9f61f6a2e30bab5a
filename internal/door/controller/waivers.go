package controller

import (
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
)

// AllowAnnotation holds waivers, as CODE@VERSION with commas between.
const AllowAnnotation = olm.AllowAnnotation

// Allowance is what an object's annotation may waive for one version of an install.
type Allowance struct {
	Install release.ID
	Version string
	// On is the object that takes the annotation.
	On release.Ref
	// Tenant means that the install has an account, so it may take nothing from another.
	Tenant bool
}

func (a Allowance) permits(code finding.Code) bool {
	ofOwnership := []finding.Code{plan.OwnedByOther, plan.SharedObjectDiffers, plan.NotAdopted, plan.NameTaken, plan.DrivenElsewhere, plan.VersionShared, plan.SharedWebhookLost}
	if a.Tenant && slices.Contains(ofOwnership, code) {
		return false
	}
	return slices.ContainsFunc(finding.Definitions(), func(d finding.Definition) bool {
		return d.Code == code && !d.Final && !d.LosesData
	})
}

// Waivers returns those among the annotations' values that hold for the version. None loses data.
func (a Allowance) Waivers(values ...string) finding.Waivers {
	var waivers finding.Waivers
	for entry := range strings.SplitSeq(strings.Join(values, ","), ",") {
		code, version, _ := strings.Cut(strings.TrimSpace(entry), "@")
		if w, err := finding.ParseWaiver(code); err == nil && strings.TrimPrefix(version, "v") == a.Version && a.permits(w.Code) {
			waivers = append(waivers, w)
		}
	}
	return waivers
}

// listOwners follows a finding that gives only a count, since what would be lost may be in another tenant's namespace.
const listOwners = " An administrator can list the owners: " +
	"kubectl get pvc,pv,ns,crd -A -o 'custom-columns=KIND:.kind,NAMESPACE:.metadata.namespace,NAME:.metadata.name,OWNERS:.metadata.ownerReferences[*].name'"

// Advise returns the findings with next steps that someone without davit's flags can take.
func (a Allowance) Advise(findings finding.List) finding.List {
	advised := slices.Clone(findings)
	for i, f := range advised {
		switch byFlag := strings.Contains(f.Fix, " --"); {
		case !f.Blocks():
		case f.Code == effect.VolumesLost || f.Code == effect.DependentsLost:
			advised[i].Fix += listOwners
		case f.LosesData && strings.HasPrefix(f.Object, "CustomResourceDefinition/"):
			crd := strings.TrimPrefix(f.Object, "CustomResourceDefinition/")
			advised[i].Fix = fmt.Sprintf("No annotation allows a loss of data. An administrator can save the objects, and then move or clear the values: davit crd backup %s --to FILE", crd)
		case byFlag && a.permits(f.Code):
			advised[i].Fix = fmt.Sprintf("Mend that, or go ahead all the same: %s --overwrite %s=%s@%s", release.Kubectl("annotate", a.On), AllowAnnotation, f.Code, a.Version)
		case byFlag:
			advised[i].Fix = "Choose another version, or ask an administrator."
		}
	}
	return advised
}

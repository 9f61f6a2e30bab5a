package olm

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// AsFoundAnnotation keeps an adopted install as upstream rendered it, until its version or its config changes.
const AsFoundAnnotation = "davit.dev/as-found"

// Hold is an annotation that keeps davit's rules from changing an adopted install. Its value
// says what would happen, and removing it approves that.
type Hold string

// The holds. HoldUpgrade is empty until the controller has looked for an upgrade, and is removed if there is none.
const (
	HoldUpgrade Hold = "davit.dev/held-upgrade"
	HoldRetry   Hold = "davit.dev/held-retry"
	HoldRevert  Hold = "davit.dev/held-revert"
	HoldRights  Hold = "davit.dev/held-rights"
)

// Holds lists them all.
func Holds() []Hold { return []Hold{HoldUpgrade, HoldRetry, HoldRevert, HoldRights} }

var holdCodes = map[Hold]finding.Code{
	HoldUpgrade: finding.Define(finding.Definition{
		Code: "UpgradeAwaitsApproval", Severity: finding.Warning,
		Meaning: "davit would install another version of an adopted operator. That waits for `davit approve`.",
	}),
	HoldRetry: finding.Define(finding.Definition{
		Code: "RetryAwaitsApproval", Severity: finding.Warning,
		Meaning: "Upstream OLM left an install failed or unfinished, and davit would try it again. That waits for `davit approve`.",
	}),
	HoldRevert: finding.Define(finding.Definition{
		Code: "RevertAwaitsApproval", Severity: finding.Warning,
		Meaning: "An adopted operator's Deployment was edited by hand, and davit would put it back. That waits for `davit approve`.",
	}),
	HoldRights: finding.Define(finding.Definition{
		Code: "RightsAwaitApproval", Severity: finding.Warning,
		Meaning: "An adopted operator's service account lacks rights that davit needs of it. The install is left alone until `davit approve`.",
	}),
}

// Code is that of the hold's finding.
func (h Hold) Code() finding.Code { return holdCodes[h] }

// On reports whether an object has the hold.
func (h Hold) On(object metav1.Object) bool {
	_, held := object.GetAnnotations()[string(h)]
	return held
}

// Frozen reports whether more than an upgrade is held, so that nothing of the install may be written.
func Frozen(object metav1.Object) bool {
	return slices.ContainsFunc(Holds(), func(h Hold) bool { return h != HoldUpgrade && h.On(object) })
}

// IsHold reports whether a finding is one of those that Held returns.
func IsHold(f finding.Finding) bool {
	return slices.ContainsFunc(Holds(), func(h Hold) bool { return holdCodes[h] == f.Code })
}

// Held returns a finding for each hold among an object's annotations that has something to say.
func Held(ref release.Ref, annotations map[string]string) finding.List {
	var found finding.List
	approve := remedy.Davit("approve", ref.Name).In(ref.Namespace)
	for _, h := range Holds() {
		if cause, held := annotations[string(h)]; held && (cause != "" || h != HoldUpgrade) {
			found = append(found, holdCodes[h].On(ref.String(), "%s", cmp.Or(cause, "it is held")).WithFix("To go ahead: %s", approve))
		}
	}
	return found
}

// UpgradeCause is the value of HoldUpgrade. from is empty if nothing is installed.
func UpgradeCause(from, to string) string {
	if from == "" {
		return fmt.Sprintf("nothing is installed, and davit would install %s", to)
	}
	return fmt.Sprintf("davit would upgrade %s to %s", from, to)
}

package plan

import (
	"strings"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/relocate"
	"github.com/davit-k8s/davit/internal/remedy"
)

// MirrorDropped is for a run that may have forgotten the mirror settings.
var MirrorDropped = finding.Define(finding.Definition{
	Code: "MirrorDropped", Severity: finding.Blocking,
	Meaning: "The install's images were rewritten to a mirror, and this run would take some or all of them off it, or drop its pull secret. " +
		"Nodes that cannot reach the original registries would not start its pods.",
})

// LeavesMirror blocks if rel, to which the rules have been applied, leaves the mirrors that before pulls from.
func LeavesMirror(rel, before *release.Release, rules relocate.Rules) finding.List {
	var cause string
	switch left := rules.Departures(before, rel); {
	case len(left.Repositories) > 0:
		cause = "would pull " + strings.Join(left.Repositories, ", ") + " from outside it"
	case len(left.PullSecrets) > 0:
		cause = "would lose the pull secret " + strings.Join(left.PullSecrets, ", ")
	default:
		return nil
	}
	stay := remedy.Say("pass %s or set DAVIT_MIRROR_SETTINGS", remedy.MirrorSettings)
	if rel.Manager != nil {
		stay = remedy.Say("give the controller mirror settings that cover it")
	}
	return finding.List{MirrorDropped.On(rel.ID.String(), "its pods pull from a mirror, and %s", cause).
		WithFix("To stay with the mirror, %s.", stay).Or("To leave it, pass %s.", MirrorDropped.Allow(""))}
}

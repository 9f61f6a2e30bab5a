package istio

import (
	"encoding/json"
	"slices"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source"
)

// givenProperty is the type of the property that stores an iop.Given. Properties
// are in the record's head, so the check of a later run costs no request.
const givenProperty = "davit.istio.given"

func recordGiven(rel *release.Release, given iop.Given) error {
	if given == (iop.Given{}) {
		return nil
	}
	value, err := json.Marshal(given)
	rel.Properties = append(rel.Properties, release.Property{Type: givenProperty, Value: value})
	return err
}

// predecessor returns the install whose configuration a Release replaces: its
// own, else one from which it takes istiod or a gateway.
func (m *Mesh) predecessor(rel *release.Release) (install, bool) {
	return m.ownOrNewest(rel.ID, func(in install) bool {
		return slices.ContainsFunc(in.record.Inventory, func(e record.Entry) bool { return e.Kind == "Deployment" && hasObject(rel, e.Ref) })
	})
}

// checkInputs blocks a request that has likely lost a profile, a file or its revision. pruned is the workloads that it removes.
func (m *Mesh) checkInputs(request *iop.Request, target iop.Target, change *Change, pruned []labelledObject) finding.List {
	id := change.Release.String()
	earlier, exists := m.predecessor(change.Release)
	c := inputChange{
		now: request.Given(), recorded: exists,
		installed: exists || len(m.revisionInjectors(target.Namespace, target.Revision)) > 0,
	}
	if exists {
		baseline := plan.Baseline(earlier.record)
		// An install with no input has no such property, and neither has an older record.
		c.before, _ = property[iop.Given](baseline.Info, givenProperty)
		c.afterFailure = baseline != earlier.record.Latest()
	}
	for _, o := range pruned {
		c.pruned = append(c.pruned, o.ref.String())
		component := o.Labels[componentLabel]
		if !request.Sets("components", render.SectionOf(component)) && (!render.IsGateway(component) || !request.Sets("values", "gateways")) {
			c.unnamed = append(c.unnamed, o.ref.String())
		}
	}
	var findings finding.List
	if empty, lost := request.EmptyFiles(), c.lost(); len(empty) > 0 && (lost != "" || c.mayBeEmptied()) {
		findings = append(findings, source.InputEmpty.On(empty[0], "the file is empty, so the profile's defaults would stand in for it").
			WithFix("Check the step that wrote it. If the defaults are meant, pass %s.", source.InputEmpty.Allow("")))
	} else if lost != "" {
		findings = append(findings, source.InputsDropped.On(id, "%s", lost).
			WithFix("Pass the same %s and %s as before. If that is meant, pass %s.", remedy.IstioFile, remedy.Set, source.InputsDropped.Allow("")))
	}
	if !request.NamesRevision() && (change.Findings.Has(TagMoves) || exists && earlier.Revision != target.Revision) {
		findings = append(findings, source.InputsDropped.On(id, "no revision is named, and the default one would take injection or a gateway from another").
			WithFix("Pass %s with the one that you mean; that may be %s.", remedy.Revision, remedy.Revision.Is(iop.DefaultRevision)))
	}
	return findings
}

// inputChange is how a request differs from that of the installation which it changes.
type inputChange struct {
	// before is zero if nothing was given, or nothing is known.
	before, now iop.Given
	// installed means that Istio runs, and recorded that davit installed it.
	installed, recorded bool
	// afterFailure means that before is the last revision that worked, and a later one failed.
	afterFailure bool
	// pruned is the workloads that go, and unnamed those of components that the request does not mention.
	pruned, unnamed []string
}

// lost says what the request leaves out, or "". An edit to a file passes, and so does choosing another profile.
func (c inputChange) lost() string {
	before, now := c.before, c.now
	switch {
	case now == before && c.afterFailure:
		return ""
	case !c.recorded && len(c.unnamed) > 0:
		return "istioctl installed " + some(c.unnamed) + ", which this command does not mention and would remove"
	case now.Profile != "" && now.Profile != before.Profile:
		return ""
	case now.Profile == "" && before.Profile != "" && before.Profile != iop.DefaultProfile:
		return "it was installed with the profile " + before.Profile + ", which this command leaves out"
	case before.Files > 0 && now.Files == 0:
		return "it was installed from files, and without them it would go back to the profile's defaults"
	case now == iop.Given{} && before != iop.Given{} && before != iop.Given{Profile: iop.DefaultProfile, Sets: 1}:
		return "it was installed with single fields set, and without them it would go back to the defaults"
	case len(c.pruned) == 0:
		return ""
	case now.Files < before.Files || now.Sets < before.Sets:
		return "it was installed with more files or fields than this command has, which would remove " + some(c.pruned)
	case before == iop.Given{} && len(c.unnamed) > 0:
		return "this command names no profile, and would remove " + some(c.unnamed)
	}
	return ""
}

// mayBeEmptied is false where an empty file is known to have been empty before, or is a first install's overlay.
func (c inputChange) mayBeEmptied() bool {
	if c.installed && c.before == (iop.Given{}) {
		return true
	}
	return c.now == iop.Given{} || c.now.Files < c.before.Files
}

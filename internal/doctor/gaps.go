package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

const (
	askForEdge = "Choose a channel that has an edge from it, or ask the publisher for one."
	crossing   = "Crossing the gap"
)

// reportGap reports a newer version that no edge reaches, and how to get to it with the install's manager.
func (e *exam) reportGap(o outlook, cause string) {
	f := e.report(resolve.UpgradeEdgeMissing, o.ref, o.api, "%s", cause).fix(askForEdge)
	f.Severity, f.namespace = finding.Warning, o.installed.Namespace
	wanted := source.Request{Name: o.installed.Name, Namespace: o.installed.Namespace, Version: cmp.Or(o.path.Unreachable, o.installed.Origin.Range)}
	switch o.api {
	case V0:
		e.adviseResubscribing(f, first(e.subscriptions, func(s *subscription) bool { return s.ref == o.ref }))
	case V1:
		wanted.Source, wanted.Name, wanted.Catalogs = o.installed.Package, "", o.locations
		f.advise(crossing, "Or let the extension move without one. It then follows no edge until the policy is set back.",
			patchExtension(o.ref, fields{"upgradeConstraintPolicy": "SelfCertified"})).given(replacementBy(wanted, e.installFor(o.ref) != nil))
	default:
		upgrade := davit("upgrade", o.installed.ID, remedy.Version.Is(wanted.Version), resolve.UpgradeEdgeMissing.Allow(""))
		f.advise(crossing, "Or cross the gap.", upgrade.previewedBy(func(ctx context.Context, p *Previewer) (finding.List, error) {
			return p.PreviewUpgrade(ctx, wanted, finding.Waiver{Code: resolve.UpgradeEdgeMissing})
		}))
	}
}

// adviseResubscribing gives upstream OLM's only way across a gap. It has no command, since it stops the operator.
func (e *exam) adviseResubscribing(f *Finding, s *subscription) {
	f.fix(askForEdge).advise("Subscribing again", "Otherwise delete the Subscription and its ClusterServiceVersion and subscribe again: "+
		"CRDs and their objects stay, but the operator stops meanwhile and skips the versions between.").
		given(replacementBy(e.freshInstall(s, ""), false)).given(remove(s.ref, v0Ref(kindCSV, s.Namespace, s.Status.InstalledCSV)).preview)
}

// freshInstall is what a Subscription would install if nothing were there: the CSV that is named, or else its channel's head.
func (s *Snapshot) freshInstall(sub *subscription, csvName string) source.Request {
	wanted := source.Request{Source: sub.Spec.Name, Namespace: sub.Namespace, Channel: sub.Spec.Channel, Catalogs: s.locationsOf(sub)}
	// By convention a CSV is named PACKAGE.vVERSION. If this one is not, the preview finds no such version.
	if _, version, found := strings.Cut(csvName, "."); found {
		wanted.Version = strings.TrimPrefix(version, "v")
	}
	if wanted.Watch = s.targetsIn(sub.Namespace); slices.Contains(wanted.Watch, metav1.NamespaceAll) {
		wanted.Watch = []string{bundle.AllNamespaces}
	}
	return wanted
}

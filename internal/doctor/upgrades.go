package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	k8sfields "k8s.io/apimachinery/pkg/fields"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// catalogTimeout bounds the reading of all catalogs together. It is the one thing that leaves the cluster.
const catalogTimeout = 30 * time.Second

const resubscribe = "Choose a channel that has an edge from it, or ask the publisher for one. " +
	"Otherwise delete the Subscription and its ClusterServiceVersion and subscribe again: CRDs and their objects stay, but the operator skips the versions between."

// outlook is where a catalog's edges lead from an installed operator.
type outlook struct {
	// ref is the Subscription, the ClusterExtension or the install.
	ref       release.Ref
	api       API
	installed release.Info
	locations []string
	// channels, if empty, means the installed one or the default; for OLM v1, all.
	channels []string

	path resolve.Path
	err  error
}

func (r *reader) readOutlooks(ctx context.Context) {
	forAll(ctx, r.subscriptions, r.readOffer)
	if r.options.OpenCatalog == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	r.outlooks = slices.Concat(r.installOutlooks(), r.subscriptionOutlooks(), r.extensionOutlooks())
	for i := range r.outlooks {
		o := &r.outlooks[i]
		o.path, o.err = r.follow(ctx, o)
	}
}

// readOffer asks the package server, which knows every kind of catalog and needs no download.
func (r *reader) readOffer(ctx context.Context, s *subscription) {
	named := k8sfields.OneTermEqualSelector("metadata.name", s.Spec.Name).String()
	each(ctx, r, query{group: "packages." + groupV0, kind: "PackageManifest", namespace: s.Namespace, fields: named}, func(p *packageManifest) {
		if p.Name == s.Spec.Name && p.Status.CatalogSource == s.Spec.Source && p.Status.CatalogSourceNamespace == s.Spec.SourceNamespace {
			s.offer = p
		}
	})
}

func (s *Snapshot) installOutlooks() []outlook {
	var all []outlook
	for _, i := range s.installs {
		if info := i.latest.Info; info.Driver == nil && i.latest.Status == record.Deployed && info.Origin.Location == "" && len(info.Origin.Catalogs) > 0 {
			all = append(all, outlook{ref: i.ref(), installed: info, locations: info.Origin.Catalogs})
		}
	}
	return all
}

// subscriptionOutlooks leaves out tenants' catalogs: an administrator's machine must not fetch from wherever a tenant says.
func (s *Snapshot) subscriptionOutlooks() []outlook {
	var all []outlook
	for _, sub := range s.subscriptions {
		c, from := s.csvOf(sub), first(s.catalogSources, func(c *catalogSource) bool { return c.ref == sub.catalog() })
		if c == nil || sub.offer != nil || sub.servedByDavit() || sub.Status.InstalledCSV != c.Name || from == nil {
			continue
		}
		o := outlook{ref: sub.ref, api: V0, installed: release.Info{
			ID: release.ID{Namespace: sub.Namespace, Name: sub.Name}, Package: sub.Spec.Name, Version: c.Spec.Version,
			Origin: release.Origin{Bundle: c.Name, Channel: sub.Spec.Channel, Range: sub.Annotations[olm.VersionAnnotation]},
		}}
		if olm.IsGlobal(from.Namespace) && from.Spec.Image != "" {
			o.locations = []string{"oci://" + from.Spec.Image}
		}
		all = append(all, o)
	}
	return all
}

func (s *Snapshot) extensionOutlooks() []outlook {
	var all []outlook
	for _, x := range s.extensions {
		wanted, installed := x.Spec.Source.Catalog, x.Status.Install.Bundle
		o := outlook{ref: x.ref, api: V1, channels: wanted.Channels, installed: release.Info{
			ID: release.ID{Namespace: x.Spec.Namespace, Name: x.Name}, Package: wanted.PackageName, Version: installed.Version,
			Origin: release.Origin{Bundle: installed.Name, Range: wanted.Version},
		}}
		for _, c := range s.catalogsOf(x) {
			if image := c.Status.ResolvedSource.Image.Ref; image != "" {
				o.locations = append(o.locations, "oci://"+image)
			}
		}
		if installed.Version != "" && wanted.UpgradeConstraintPolicy != "SelfCertified" && len(o.locations) > 0 {
			all = append(all, o)
		}
	}
	return all
}

func (r *reader) follow(ctx context.Context, o *outlook) (resolve.Path, error) {
	if len(o.locations) == 0 {
		return resolve.Path{}, errors.New("no package server shows its catalog, which is not an image in the global namespace")
	}
	request := resolve.Request{ID: o.installed.ID, Installed: []release.Info{o.installed}, Version: o.installed.Origin.Range, Channels: o.channels, NoDeps: true}
	for _, location := range o.locations {
		opened, err := r.options.OpenCatalog(ctx, location)
		if err != nil {
			return resolve.Path{}, err
		}
		request.Catalogs = append(request.Catalogs, opened)
		if o.api != V1 || len(o.channels) > 0 {
			continue
		}
		if p, err := opened.Package(ctx, o.installed.Package); err == nil {
			request.Channels = append(request.Channels, p.ChannelNames()...)
		} else if !errors.Is(err, catalog.ErrNoPackage) {
			return resolve.Path{}, err
		}
	}
	return resolve.Upgrade(ctx, request)
}

func (e *exam) checkUpgrades() {
	for _, s := range e.subscriptions {
		if s.servedByDavit() {
			e.checkHeld(s)
		} else {
			e.checkOffer(s)
		}
	}
	for _, o := range e.outlooks {
		if o.err != nil {
			e.report(source.UpgradesUnknown, o.ref, o.api, "whether its upgrades are stalled is unknown: %v", o.err).
				fix("Make its catalog readable from here, or pass --no-catalogs.").namespace = o.installed.Namespace
		}
		at := slices.IndexFunc(o.path.Findings, func(f finding.Finding) bool { return f.Code == resolve.UpgradeEdgeMissing })
		if at < 0 {
			continue
		}
		f := e.report(resolve.UpgradeEdgeMissing, o.ref, o.api, "%s", o.path.Findings[at].Cause)
		f.Severity, f.namespace = finding.Warning, o.installed.Namespace
		switch o.api {
		case V0:
			f.fix(resubscribe)
		case V1:
			f.fix("Ask the publisher for the edge, or let the extension move without one. It then follows no edge until the policy is set back.").
				run(patchExtension(o.ref, fields{"upgradeConstraintPolicy": "SelfCertified"}))
		default:
			f.fix("Ask the publisher for the edge, or cross the gap.").
				run(davit("upgrade", o.installed.ID, "--version", cmp.Or(o.path.Unreachable, o.installed.Origin.Range), "--allow", string(resolve.UpgradeEdgeMissing)))
		}
	}
}

// checkHeld passes on what davit's controller says. That installs the channel's head once the CSV and its plan are gone.
func (e *exam) checkHeld(s *subscription) {
	held := s.says(olm.ConditionHeld)
	if held == nil || held.Reason != string(resolve.UpgradeEdgeMissing) {
		return
	}
	cause, _, _ := strings.Cut(held.Message, ". ")
	f := e.report(resolve.UpgradeEdgeMissing, s.ref, V0, "%s", cause).
		fix("Ask the publisher for the edge, or install afresh: CRDs and their objects stay, but the operator stops meanwhile and skips the versions between.")
	f.Severity = finding.Warning
	if s.Spec.StartingCSV != "" {
		f.run(patchSpec(s.ref, fields{"startingCSV": nil}))
	}
	f.Commands = append(f.Commands, kubectl("delete", v0Ref(kindCSV, s.Namespace, s.Status.InstalledCSV)))
	if plan := s.Status.InstallPlanRef.Name; plan != "" {
		f.Commands = append(f.Commands, kubectl("delete", v0Ref(v1alpha1.InstallPlanKind, s.Namespace, plan)))
	}
}

// checkOffer infers a missing edge, which the package server does not show: OLM is content with a version behind the channel's head.
func (e *exam) checkOffer(s *subscription) {
	channel, c := s.channel(), e.csvOf(s)
	if channel == nil || c == nil || c.Status.Phase != v1alpha1.CSVPhaseSucceeded || s.Annotations[olm.VersionAnnotation] != "" ||
		s.Status.State != v1alpha1.SubscriptionStateAtLatest || s.Status.CurrentCSV != s.Status.InstalledCSV || s.failure() != nil {
		return
	}
	have, haveErr := semver.ParseTolerant(c.Spec.Version)
	head, headErr := semver.ParseTolerant(channel.CurrentCSVDesc.Version)
	if haveErr == nil && headErr == nil && head.GT(have) {
		e.report(resolve.UpgradeEdgeMissing, s.ref, V0, "%s is installed and %s heads channel %s, but OLM finds no upgrade: most likely nothing there replaces or skips %s",
			have, head, channel.Name, c.Name).fix(resubscribe).afterGroups().Severity = finding.Warning
	}
}

package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	k8sfields "k8s.io/apimachinery/pkg/fields"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// catalogTimeout bounds the reading of all catalogs together. It is the one thing that leaves the cluster.
const catalogTimeout = 30 * time.Second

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
	// refusal is what the first hop of an install of the command line would meet.
	refusal finding.List
	err     error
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
		if o.api == "" && o.err == nil && len(o.path.Hops) > 0 {
			o.refusal, o.err = r.previewer.PreviewUpgrade(ctx, source.Request{Name: o.installed.Name, Namespace: o.installed.Namespace})
		}
	}
}

// readOffer asks the package server, which knows every kind of catalog and needs no download.
func (r *reader) readOffer(ctx context.Context, s *subscription) {
	named := k8sfields.OneTermEqualSelector("metadata.name", s.Spec.Name).String()
	each(ctx, r, query{group: olm.PackagesGroup, kind: "PackageManifest", namespace: s.Namespace, fields: named}, func(p *packageManifest) {
		if p.Name == s.Spec.Name && p.Status.CatalogSource == s.Spec.Source && p.Status.CatalogSourceNamespace == s.Spec.SourceNamespace {
			s.offer = p
		}
	})
}

func (s *Snapshot) installOutlooks() []outlook {
	var all []outlook
	for _, i := range s.installs {
		if info := i.latest.Info; info.Manager == nil && i.latest.Status == record.Deployed && info.Origin.Location == "" && len(info.Origin.Catalogs) > 0 {
			all = append(all, outlook{ref: i.ref(), installed: info, locations: info.Origin.Catalogs})
		}
	}
	return all
}

// locationsOf leaves out a tenant's catalog: an administrator's machine must not fetch from wherever a tenant says.
func (s *Snapshot) locationsOf(sub *subscription) []string {
	from := s.sourceOf(sub)
	if from == nil || !olm.IsGlobal(from.Namespace) || from.Spec.Image == "" {
		return nil
	}
	return []string{"oci://" + from.Spec.Image}
}

func (s *Snapshot) subscriptionOutlooks() []outlook {
	var all []outlook
	for _, sub := range s.subscriptions {
		c, from := s.csvOf(sub), s.sourceOf(sub)
		if c == nil || sub.offer != nil || sub.servedByDavit() || sub.Status.InstalledCSV != c.Name || from == nil {
			continue
		}
		o := outlook{ref: sub.ref, api: V0, installed: release.Info{
			ID: release.ID{Namespace: sub.Namespace, Name: sub.Name}, Package: sub.Spec.Name, Version: c.Spec.Version,
			Origin: release.Origin{Bundle: c.Name, Channel: sub.Spec.Channel, Range: sub.Annotations[olm.VersionAnnotation]},
		}}
		o.locations = s.locationsOf(sub)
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
				fix("Make its catalog readable from here, or pass %s.", remedy.NoCatalogs).namespace = o.installed.Namespace
		}
		if len(o.refusal) > 0 {
			e.report(UpgradeBlocked, o.ref, o.api, "its upgrade would be refused: %s", o.refusal[0]).
				fix("Remove that cause. Its status has every finding.").look(davit("status", o.installed.ID)).Refusal = o.refusal
		}
		if at := slices.IndexFunc(o.path.Findings, func(f finding.Finding) bool { return f.Code == resolve.UpgradeEdgeMissing }); at >= 0 {
			e.reportGap(o, o.path.Findings[at].Cause)
		}
	}
}

// checkHeld passes on what davit's controller says. That crosses a gap as it makes
// any upgrade, checked and with the old operator running, so nothing need be deleted.
func (e *exam) checkHeld(s *subscription) {
	held := s.says(olm.ConditionHeld)
	if held == nil || held.Reason != string(resolve.UpgradeEdgeMissing) {
		return
	}
	gap := s.says(olm.ConditionUnreachable)
	f := e.report(resolve.UpgradeEdgeMissing, s.ref, V0, "%s", cmp.Or(gap, held).Message).fix(askForEdge)
	f.Severity = finding.Warning
	if gap == nil {
		return
	}
	version := gap.Reason
	if _, err := semver.Parse(version); err != nil {
		return
	}
	allowance := model.Allowance{On: s.ref, Given: s.Annotations[olm.AllowAnnotation], Version: version}
	f.advise(crossing, "Or let it skip the versions between. The controller checks that upgrade as any other, and the operator runs on if it is refused.",
		Command{Command: allowance.Adding(resolve.UpgradeEdgeMissing)})
	// The controller's own check stands in where doctor may not read the catalog.
	if wanted := e.freshInstall(s, ""); len(wanted.Catalogs) > 0 && e.options.OpenCatalog != nil {
		wanted.Version = version
		f.given(replacementBy(wanted, true))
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
		f := e.report(resolve.UpgradeEdgeMissing, s.ref, V0, "%s is installed and %s heads channel %s, but OLM finds no upgrade: most likely nothing there replaces or skips %s",
			have, head, channel.Name, c.Name).afterGroups()
		f.Severity = finding.Warning
		e.adviseResubscribing(f, s)
	}
}

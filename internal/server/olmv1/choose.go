package olmv1

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// startUp is how long a catalog that has never been read delays the choices
// that it might change, so that they do not hang on which image is pulled first.
const startUp = 2 * time.Minute

// choice is a bundle to install, with its catalog and its settings.
type choice struct {
	resolve.Step
	from *catalogs.Catalog
	model.Settings
}

// selection is the catalogs that an extension selects, by priority.
type selection struct{ readable, unreadable []*catalogs.Catalog }

// choose returns the bundle to have now. It is nil if there is none, or if what is installed is to stay as it is.
func (p *pass) choose(ctx context.Context) (*choice, error) {
	if p.handingOver() {
		return nil, nil
	}
	config, found := model.SettingsOf(p.ext)
	p.findings = found
	if err := p.checkPlace(ctx); err != nil {
		return nil, err
	}
	s, err := p.selectCatalogs(ctx)
	if err != nil || s == nil || p.awaitsCatalog(s) {
		return nil, err
	}
	result, err := p.resolve(ctx, s)
	if err != nil {
		return nil, err
	}
	p.noteDeprecations(ctx, s, result)
	found = p.explain(result.Findings, s)
	if steps := result.Steps; len(steps) > 0 {
		version := steps[len(steps)-1].Bundle.Version.String()
		found = p.advise(found.Waive(p.waivers(version), false), version)
	} else if result.Unreachable != "" {
		found = p.advise(found, result.Unreachable)
	}
	p.findings = append(p.findings, found...)
	if p.findings.Err() != nil {
		return nil, nil
	}
	own := result.Steps[len(result.Steps)-1]
	if own.Catalog < 0 {
		for _, c := range s.unreadable {
			p.findings = append(p.findings, unreadable(c))
		}
		p.withoutCatalog = config
		return nil, nil
	}
	if held, err := p.heldAfterAdoption(ctx, s, own); held {
		return nil, err
	}
	if ready, err := p.provide(ctx, s, result.Steps, config.WatchNamespace); !ready || err != nil {
		return nil, err
	}
	return &choice{Step: own, from: s.readable[own.Catalog], Settings: *config}, nil
}

// checkPlace looks for the namespace and the account.
func (p *pass) checkPlace(ctx context.Context) error {
	err := p.GetCache().Get(ctx, client.ObjectKey{Name: p.id.Namespace}, &corev1.Namespace{}, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		p.findings = append(p.findings, plan.NamespaceMissing.On(release.NamespaceRef(p.id.Namespace).String(), "does not exist").
			WithFix("Create it: %s", remedy.Run("kubectl", "create", "namespace", p.id.Namespace)))
	} else if err != nil {
		return err
	}
	account := p.ext.Account()
	if account == nil {
		return nil
	}
	if _, err := p.Unmarked.Watch(ctx, controller.AccessKinds...); err != nil {
		return err
	}
	if ref := (release.Ref{Kind: "ServiceAccount", Namespace: account.Namespace, Name: account.Name}); p.Unmarked.Get(ref) == nil {
		p.findings = append(p.findings, AccountMissing.On(ref.String(), "does not exist").
			WithFix("Create it, or remove spec.serviceAccount: %s", remedy.Run("kubectl", "create", "serviceaccount", account.Name).In(account.Namespace)))
	}
	return nil
}

// selectCatalogs returns nil if the selector is at fault.
func (p *pass) selectCatalogs(ctx context.Context) (*selection, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(p.ext.Spec.Source.Catalog.Selector, &metav1.LabelSelector{}))
	if err != nil {
		p.findings = append(p.findings, model.ConfigInvalid.On("spec.source.catalog.selector", "%v", err).WithFix("Correct it."))
		return nil, nil
	}
	var list api.ClusterCatalogList
	if err := p.GetCache().List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b api.ClusterCatalog) int {
		return cmp.Or(cmp.Compare(b.Spec.Priority, a.Spec.Priority), cmp.Compare(a.Name, b.Name))
	})
	s := &selection{}
	for _, object := range list.Items {
		if !available(&object) || !selector.Matches(labelsOf(&object)) {
			continue
		}
		key := catalogs.Key{Name: object.Name}
		// One that the store has not heard of yet is about to be read.
		c := *cmp.Or(p.store.Get(key), &catalogs.Catalog{Key: key, State: catalogs.Loading})
		if c.Priority, c.Created = int(object.Spec.Priority), object.CreationTimestamp.Time; c.Content != nil {
			s.readable = append(s.readable, &c)
		} else {
			s.unreadable = append(s.unreadable, &c)
		}
	}
	return s, nil
}

// awaitsCatalog is true while a catalog is first read, and while the install's own cannot be: it never switches source unasked.
func (p *pass) awaitsCatalog(s *selection) bool {
	for _, c := range s.unreadable {
		until := slices.MaxFunc([]time.Time{c.Created, p.started()}, time.Time.Compare).Add(startUp)
		switch {
		case c.State == catalogs.Loading && time.Now().Before(until):
			p.again, p.awaited = until, fmt.Sprintf("Waiting for ClusterCatalog %s to be unpacked", c.Name())
			p.silent = reported(p.ext)
			return true
		case p.latest != nil && p.latest.Info.Origin.Catalog == c.Name():
			p.findings = append(p.findings, unreadable(c))
			return true
		}
	}
	return false
}

func unreadable(c *catalogs.Catalog) finding.Finding {
	return CatalogUnreadable.On(api.KindCatalog+"/"+c.Name(), "is not serving").WithFix("See why: kubectl describe clustercatalog %s", c.Name())
}

// resolve takes the next edge only once the last one has been seen through.
func (p *pass) resolve(ctx context.Context, s *selection) (resolve.Result, error) {
	version := p.ext.Spec.Source.Catalog.Version
	if p.latest == nil || p.latest.Status == record.Uninstalling {
		var known *release.Info
		if status := p.ext.Status.Install; status != nil {
			// The record is lost, and an upgrade must still follow the edges.
			known = &release.Info{ID: p.id, Package: p.id.Name, Version: status.Bundle.Version, Origin: release.Origin{Bundle: status.Bundle.Name}}
		}
		return p.resolveFrom(ctx, s, known, version)
	}
	latest := &p.latest.Info
	if p.latest.Status == record.Deployed || p.latest.Operation == record.Rollback {
		return p.resolveFrom(ctx, s, latest, version)
	}
	// A version that was applied and never became ready may be fixed by the next.
	status := p.ext.Status.Install
	stalled := p.latest.Status == record.Failed && status != nil && status.Bundle.Name == latest.Origin.Bundle
	first := version
	if !stalled && latest.Origin.Range == version {
		first = latest.Version
	}
	result, err := p.resolveFrom(ctx, s, latest, first)
	if err != nil || len(result.Steps) > 0 {
		return result, err
	}
	// From a version that never worked, the way back needs no edge.
	var working *release.Info
	if revision := p.records[p.id].Working(); revision != nil {
		working = &revision.Info
	}
	return p.resolveFrom(ctx, s, working, version)
}

func (p *pass) resolveFrom(ctx context.Context, s *selection, current *release.Info, version string) (resolve.Result, error) {
	filter := p.ext.Spec.Source.Catalog
	policy := resolve.Extension{SelfCertified: filter.UpgradeConstraintPolicy == api.SelfCertified, Priority: map[string]int32{}, NeedsNoEdge: model.NeedsNoEdge(p.ext.Annotations)}
	request := resolve.Request{ID: p.id, Package: filter.PackageName, Channels: filter.Channels, Version: version, Policy: policy, Installed: p.others()}
	if current != nil {
		request.Installed = append(request.Installed, *current)
	}
	for _, c := range s.readable {
		request.Catalogs, policy.Priority[c.Name()] = append(request.Catalogs, c), int32(c.Priority) //nolint:gosec // it came from an int32
	}
	return p.Resolve(ctx, request)
}

// others is every other install, whoever manages it.
func (p *pass) others() []release.Info {
	var all []release.Info
	for id, r := range p.records {
		if id != p.id && model.Counts(r) {
			all = append(all, r.Latest().Info)
		}
	}
	slices.SortFunc(all, func(a, b release.Info) int { return cmp.Compare(a.String(), b.String()) })
	return all
}

// explain words the resolver's findings as users of OLM v1 know them, and names owners.
func (p *pass) explain(found finding.List, s *selection) finding.List {
	filter := p.ext.Spec.Source.Catalog
	sought := fmt.Sprintf("no bundles found for package %q", filter.PackageName)
	if filter.Version != "" {
		sought += fmt.Sprintf(" matching version %q", filter.Version)
	}
	if len(filter.Channels) > 0 {
		sought += fmt.Sprintf(" in channels %v", filter.Channels)
	}
	var more finding.List
	for i, f := range found {
		switch f.Code {
		case resolve.PackageNotFound, resolve.ChannelNotFound, resolve.VersionNotFound, resolve.UpgradeEdgeMissing:
			found[i].Cause = sought + ": " + f.Cause
			fallthrough
		case resolve.DependencyMissing:
			for _, c := range s.unreadable {
				more = append(more, unreadable(c))
			}
		case resolve.DependencyConflict:
			for _, other := range p.others() {
				if other.Package == filter.PackageName && (other.Namespace == p.id.Namespace || other.Serves(p.id.Namespace)) {
					return installedElsewhere(p.ext, other)
				}
			}
		}
	}
	return append(found, more...)
}

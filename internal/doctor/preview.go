package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
)

// Previewer works out what a command would meet, and stores nothing. Each method
// returns the findings that would refuse it, or an error if that cannot be told.
type Previewer struct {
	Client *kube.Client
	Engine *engine.Engine
	// Loader returns one that knows the cluster, for installs in a namespace. If it is nil, no catalog is read.
	Loader func(ctx context.Context, namespace string) (*source.Loader, error)

	asked   sync.Once
	isAdmin bool
}

var errNoCatalogs = errors.New("no catalog is read with --no-catalogs")

// request asks for dry runs only as an administrator. They need the right to
// write, and what the server refuses a reader says nothing about the change.
func (p *Previewer) request(ctx context.Context) engine.Request {
	p.asked.Do(func() {
		review, err := p.Client.Typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Group: "*", Resource: "*"}},
		}, metav1.CreateOptions{})
		p.isAdmin = err == nil && review.Status.Allowed
	})
	return engine.Request{Options: plan.Options{NoDryRuns: !p.isAdmin}}
}

func refusalOf(change *engine.Change, err error) (finding.List, error) {
	if refusal, ok := errors.AsType[*finding.Refusal](err); ok {
		return refusal.Findings.Blocking(), nil
	}
	if err != nil {
		return nil, err
	}
	return change.Findings.Blocking(), nil
}

// Rollback previews `davit rollback`. Revision zero is the last that worked before the latest.
func (p *Previewer) Rollback(ctx context.Context, id release.ID, revision int) (finding.List, error) {
	return refusalOf(p.Engine.PlanRollback(ctx, p.request(ctx), id, revision))
}

// Uninstall previews `davit uninstall`, or with the kind of a controller's object as door, the deletion of that.
func (p *Previewer) Uninstall(ctx context.Context, id release.ID, door string) (finding.List, error) {
	request := p.request(ctx)
	request.Door = door
	change, err := p.Engine.PlanUninstall(ctx, request, id)
	if refusal, err := refusalOf(change, err); err != nil || len(refusal) > 0 {
		return refusal, err
	}
	if latest := change.Plans[0].Record.Latest(); latest == nil || latest.Status != record.Uninstalling {
		return nil, nil
	}
	waiting, err := p.stranded(ctx, change.Plans[0])
	if len(waiting) == 0 {
		return nil, err
	}
	return finding.List{FinalizersUnserved.On("", "%s, which nothing would clear once the operator is gone. "+
		"See that the operator clears it, and then run the same uninstall again, with --delete-crds if it had that", describeHeld(waiting))}, nil
}

// Upgrade previews the first hop of `davit upgrade`. A later one can be planned only once that is in place.
func (p *Previewer) Upgrade(ctx context.Context, wanted source.Request, waivers ...finding.Waiver) (finding.List, error) {
	if p.Loader == nil {
		return nil, errNoCatalogs
	}
	loader, err := p.Loader(ctx, wanted.Namespace)
	if err != nil {
		return nil, err
	}
	way, err := loader.Upgrade(ctx, wanted)
	if err != nil {
		return refusalOf(nil, err)
	}
	if len(way.Hops) == 0 {
		return way.Findings.Blocking(), nil
	}
	hop, err := way.Hops[0].Load(ctx)
	if err != nil {
		return refusalOf(nil, err)
	}
	request := p.request(ctx)
	request.Waivers, request.Findings = waivers, slices.Concat(way.Findings, hop.Findings)
	return refusalOf(p.Engine.Plan(ctx, request, hop.Releases...))
}

// replacement previews a fresh install of a package in place of the one that runs: whether
// it resolves and renders, and what its CRDs do to the stored objects. Only davit's
// own controller can migrate objects out of a version that is dropped, which migrates says.
func (p *Previewer) replacement(ctx context.Context, wanted source.Request, migrates bool) (finding.List, error) {
	if p.Loader == nil {
		return nil, errNoCatalogs
	}
	if len(wanted.Catalogs) == 0 {
		return nil, errors.New("its catalog is not an image in the global namespace")
	}
	loader, err := p.Loader(ctx, wanted.Namespace)
	if err != nil {
		return nil, err
	}
	loader.Installed = slices.DeleteFunc(loader.Installed, func(i release.Info) bool { return i.Package == wanted.Source })
	// The name comes from the cluster, and must not be taken for a path or a URL.
	if isPackage, err := loader.NamesPackage(ctx, wanted); err != nil || !isPackage {
		return nil, errors.Join(fmt.Errorf("%q is not a package of its catalog", wanted.Source), err)
	}
	loaded, err := loader.Load(ctx, wanted)
	if err != nil {
		return refusalOf(nil, err)
	}
	refusal := loaded.Findings.Blocking()
	for _, rel := range loaded.Releases {
		for _, component := range rel.Components {
			for _, object := range component.Objects {
				found, err := p.crdChange(ctx, object, migrates)
				if err != nil {
					return nil, err
				}
				refusal = append(refusal, found...)
			}
		}
	}
	return refusal, nil
}

func (p *Previewer) crdChange(ctx context.Context, object release.Object, migrates bool) (finding.List, error) {
	ref := release.RefOf(object.Manifest)
	if !ref.IsCRD() {
		return nil, nil
	}
	live, err := p.Client.CRDs.Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	next, err := versions.FromUnstructured(object.Manifest)
	if err != nil {
		return nil, err
	}
	found, err := migrate.Scan(ctx, p.Client, live, next)
	if dropped := versions.DroppedStored(live, next); len(dropped) > 0 && !migrates {
		found = append(found, OldStoredVersions.On(ref.String(), "the new CRD lacks %s, in which objects may be stored", prose.Some(dropped, namesShown)).As(finding.Blocking))
	}
	return found.Blocking(), err
}

// migration previews `davit crd migrate`.
func (p *Previewer) migration(ctx context.Context, name string) (finding.List, error) {
	live, err := p.Client.CRDs.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	planned, err := (&migrate.Migrator{Client: p.Client}).PlanMigration(ctx, live, "")
	if err != nil {
		return nil, err
	}
	return planned.Findings.Blocking(), nil
}

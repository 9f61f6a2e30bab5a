package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

// Operations previews davit's commands, with all their guards. Each method returns
// the findings that would refuse the command, or an error if that cannot be told.
type Operations interface {
	// PreviewRollback takes revision zero for the last that worked before the latest.
	PreviewRollback(ctx context.Context, id release.ID, revision int) (finding.List, error)
	// PreviewUpgrade covers the first hop. A later one can be planned only once that is in place.
	PreviewUpgrade(ctx context.Context, wanted source.Request, waivers ...finding.Waiver) (finding.List, error)
	// PreviewUninstall, given the kind of a controller's object, previews the deletion of that. It also returns the install's plan, if it gets that far.
	PreviewUninstall(ctx context.Context, id release.ID, managerKind string) (*plan.Plan, finding.List, error)
	PreviewMigration(ctx context.Context, crd string) (finding.List, error)
	// Loader returns one that knows the cluster, for installs in a namespace.
	Loader(ctx context.Context, namespace string) (*source.Loader, error)
}

// Previewer works out what a piece of advice would meet, and stores nothing.
type Previewer struct {
	Operations
	Client *kube.Client
	Engine *engine.Engine
}

// Uninstall is PreviewUninstall, and for one that is unfinished, a look at the finalizers that it would strand.
func (p *Previewer) Uninstall(ctx context.Context, id release.ID, managerKind string) (finding.List, error) {
	planned, refusal, err := p.PreviewUninstall(ctx, id, managerKind)
	if planned == nil || len(refusal) > 0 {
		return refusal, err
	}
	if latest := planned.Record.Latest(); latest == nil || latest.Status != record.Uninstalling {
		return nil, nil
	}
	waiting, err := p.stranded(ctx, planned)
	if len(waiting) == 0 {
		return nil, err
	}
	return finding.List{FinalizersUnserved.On("", "%s, which nothing would clear once the operator is gone. "+
		"See that the operator clears it, and then run the same uninstall again, with the same options", describeFinalizing(waiting))}, nil
}

// replacement previews a fresh install of a package in place of the one that runs: whether
// it resolves and renders, and what its CRDs do to the stored objects. Only davit's
// own controller can migrate objects out of a version that is dropped, which migrates says.
func (p *Previewer) replacement(ctx context.Context, wanted source.Request, migrates bool) (finding.List, error) {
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
	if refusal, ok := errors.AsType[*finding.Refusal](err); ok {
		return refusal.Findings.Blocking(), nil
	}
	if err != nil {
		return nil, err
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

package adopt

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/install"
	"github.com/davit-k8s/davit/internal/olm/steps"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Undo plans to hand the cluster back to upstream, from any point of an adoption.
func Undo(ctx context.Context, cluster *kube.Client) (*Plan, error) {
	p, err := newPlan(ctx, cluster)
	if err != nil {
		return nil, err
	}
	if p.journal.Stage == "" {
		return nil, remedy.Add(errors.New("this cluster has not been adopted from upstream OLM, or has been handed back already"), "To remove davit's controller: %s", remedy.Davit("olm", "uninstall"))
	}
	p.Steps.Add("write", journalRef, "davit's controller stops, wherever it runs", func(ctx context.Context) error { return p.journal.write(ctx, cluster, undoing) })
	p.Steps.Add("uninstall", ownRef, "OLM's CRDs stay", p.uninstallOwn)
	if err := errors.Join(p.withdrawPlans(ctx), p.listDriven(ctx)); err != nil {
		return nil, err
	}
	p.Steps.Add("release", release.Ref{Kind: "Install", Name: "*"}, "removes davit's records, marks, holds and finalizers", p.releaseAll)
	for _, saved := range p.journal.Saved {
		p.Steps.Add("restore", release.RefOf(saved), "", func(ctx context.Context) error {
			served, _ := p.facts.Find(saved.GroupVersionKind().GroupKind())
			_, err := cluster.In(served.Resource, saved.GetNamespace()).Create(ctx, saved, metav1.CreateOptions{})
			return client.IgnoreAlreadyExists(err)
		})
	}
	for _, s := range p.journal.Stopped {
		ref := deploymentRef(s.ID)
		live, err := p.get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if live == nil && s.Name != packageServer {
			p.Findings = append(p.Findings, UpstreamGone.On(ref.String(), "no longer exists").WithFix("Allow this, and install upstream OLM again afterwards."))
		}
		p.Steps.Add("start", ref, "", func(ctx context.Context) error { return p.edit(ctx, ref, scale(s.Replicas)) })
	}
	p.remove(journalRef, "")
	return p, nil
}

func (p *Plan) listDriven(ctx context.Context) error {
	records, _, err := p.engine.List(ctx)
	for _, r := range records {
		info := r.Latest().Info
		if info.Manager == nil {
			continue
		}
		o, consequence := &Operator{ID: r.Install, API: "v0", Version: info.Version, Objects: len(r.Inventory)}, "upstream may restart its pods"
		if info.ManagerKind() == api.KindExtension {
			o.API, consequence = "v1", "upstream's Helm record is missing or out of date, so it may fail, or go back to that version and its CRDs"
		}
		if p.Operators = append(p.Operators, o); !info.AsFound {
			p.Findings = append(p.Findings, ChangedSinceAdoption.On(r.Install.String(), "davit has rendered it, at version %s; %s", info.Version, consequence).
				WithFix("To hand it back all the same: %s", ChangedSinceAdoption.Allow(r.Install.String())))
		}
	}
	return err
}

func (p *Plan) uninstallOwn(ctx context.Context) error {
	change, err := p.engine.PlanUninstall(ctx, engine.Request{}, install.ID())
	if err == nil {
		_, err = p.engine.Apply(ctx, change, engine.ApplyOptions{})
	}
	if err != nil && !errors.Is(err, engine.ErrNotInstalled) {
		return err
	}
	if err := p.awaitNoPods(ctx, install.Namespace, "app.kubernetes.io/name="+olm.Controller); err != nil {
		return err
	}
	// One that runs outside the cluster gives up its Lease last.
	return steps.Await(ctx, func() (bool, error) {
		lease, err := p.cluster.Typed.CoordinationV1().Leases(install.Namespace).Get(ctx, olm.Controller, metav1.GetOptions{})
		if err != nil {
			return false, client.IgnoreNotFound(err)
		}
		spec := lease.Spec
		return ptr.Deref(spec.HolderIdentity, "") != "" && spec.RenewTime != nil &&
			time.Since(spec.RenewTime.Time) < time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second, nil
	})
}

// releaseAll reads the records again, because the controller was at work until it was stopped.
func (p *Plan) releaseAll(ctx context.Context) error {
	records, _, err := p.engine.List(ctx)
	if err != nil {
		return err
	}
	for _, r := range records {
		if r.Latest().Info.Manager == nil {
			continue
		}
		if err := p.engine.Disown(ctx, r.Install); err != nil {
			return err
		}
	}
	for _, kind := range []schema.GroupKind{csvKind, subscriptionKind, extensionKind} {
		entries, err := p.list(ctx, kind, "", notCopied)
		if err == nil {
			err = kube.Each(ctx, entries, func(ctx context.Context, e entry) error { return p.edit(ctx, e.Ref, forget) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// forget takes all of davit's annotations off a CSV, because upstream copies each to the pods, which restarts them.
func forget(object *unstructured.Unstructured) {
	dropFinalizers(func(name string) bool { return name == api.Finalizer })(object)
	annotations := object.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return key == olm.AsFoundAnnotation || slices.Contains(olm.Holds(), olm.Hold(key)) ||
			object.GetKind() == kindCSV && strings.HasPrefix(key, "davit.dev/")
	})
	object.SetAnnotations(annotations)
}

func undoCommand() remedy.Command { return remedy.Davit("olm", "adopt", remedy.Undo) }

package engine

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// Helm is what the engine needs from outside in order to leave an install to Helm.
type Helm struct {
	// Describe sets the Chart of each component that was recorded without one.
	Describe func(context.Context, *release.Release) (finding.List, error)
	// Records returns the Secrets for those of some revisions that Helm does not have yet.
	Records func(context.Context, []release.HelmRevision) ([]*unstructured.Unstructured, finding.List, error)
}

// PlanDisown plans an uninstall that runs no hook and deletes no object. They go to Helm, or if that is nil, to nobody.
func (e *Engine) PlanDisown(ctx context.Context, request Request, id release.ID, helm *Helm) (*Change, error) {
	state, err := e.begin(ctx, id, nil)
	if err != nil {
		return nil, err
	}
	var rel *release.Release
	var lost error
	if latest := state.Record.Latest(); latest == nil {
		lost = fmt.Errorf("the record of %s is gone, and Helm needs its values\nInstall from the source again, which rebuilds the record", id)
		if err = e.rebuild(ctx, &state); err == nil && len(state.Found) == 0 && !e.Locked(ctx, id) {
			err = notInstalled(id)
		}
	} else if rel, err = e.records.Release(ctx, id, latest); errors.Is(err, record.ErrDamaged) {
		lost, err = err, nil
	}
	if err == nil {
		err = e.read(ctx, &state, nil, nil)
	}
	if err == nil {
		state.Others, _, err = e.records.List(ctx)
	}
	if err != nil {
		return nil, err
	}
	var succession plan.Succession
	switch {
	case helm == nil:
	case rel != nil:
		succession, err = e.succession(ctx, state, rel, helm)
	case marksAny(state, id):
		// With no mark left, a run was killed while it deleted the record.
		err = lost
	}
	if err != nil {
		return nil, err
	}
	manager := ""
	if rel != nil {
		manager = rel.FieldManager
	}
	return newChange(request, plan.NewDisowning(state, request.Options, manager, succession)), nil
}

func (e *Engine) succession(ctx context.Context, state plan.State, rel *release.Release, helm *Helm) (plan.Succession, error) {
	described, err := helm.Describe(ctx, rel)
	if err != nil {
		return plan.Succession{}, err
	}
	var before *release.Release
	if working, latest := state.Record.Working(), state.Record.Latest(); working != nil && working != latest && latest.Status != record.Uninstalling {
		if before, err = e.records.Release(ctx, rel.ID, working); err == nil {
			_, err = helm.Describe(ctx, before)
		}
		if err != nil {
			return plan.Succession{}, err
		}
	}
	succession := plan.NewSuccession(state, rel, before)
	records, found, err := helm.Records(ctx, succession.Revisions)
	succession.Records, succession.Findings = records, append(append(succession.Findings, described...), found...)
	return succession, err
}

// cede carries out a Disowning. The next installer's records come first and the install's own go last,
// so that at any moment some record lists every object, and the same command finishes a run that was killed.
func (e *Engine) cede(ctx context.Context, p *plan.Plan, report func(progress.Event)) error {
	lock, err := e.lock(ctx, p, report)
	if err != nil {
		return err
	}
	defer lock.Release()
	ctx = lock.Context()
	written := func(ref release.Ref, action plan.Action) {
		if report != nil {
			report(progress.Event{Kind: progress.Written, Install: p.Install, Object: ref, Action: string(action)})
		}
	}
	if current, err := e.records.Get(ctx, p.Install); err != nil {
		return kube.Cause(ctx, err)
	} else if current.Stamp != p.Record.Stamp {
		return ErrStale
	}
	for _, secret := range p.Disowning.Records {
		secrets := e.client.In(corev1.SchemeGroupVersion.WithResource("secrets"), secret.GetNamespace())
		if _, err := secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: fields.Helm}); err != nil {
			return fmt.Errorf("create %s: %w", release.RefOf(secret), kube.Cause(ctx, err))
		}
		written(release.RefOf(secret), plan.Create)
	}
	err = kube.Each(ctx, p.Disowning.Cessions, func(ctx context.Context, c *plan.Cession) error {
		if err := kube.RetryOnConflict(ctx, func() error { return e.cedeObject(ctx, c) }); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("take the mark off %s: %w", c.Ref, err)
		}
		written(c.Ref, plan.Keep)
		return nil
	})
	if err == nil {
		err = e.records.Delete(ctx, p.Install)
	}
	return kube.Cause(ctx, err)
}

// cedeObject writes in a version that has all the object's values: any other would erase the rest.
func (e *Engine) cedeObject(ctx context.Context, c *plan.Cession) error {
	live, err := e.client.Get(ctx, c.Resource, c.Namespace, c.Name)
	edited := c.Against(live)
	if err != nil || edited == nil {
		return err
	}
	hidden, err := observe.Hidden(ctx, e.client, plan.View{Place: c.Place, Owners: c.Owners(live)})
	if err == nil {
		_, err = e.client.Patch(ctx, hidden.Place(c.Place).Resource, live, edited, metav1.PatchOptions{FieldManager: c.Manager()})
	}
	return err
}

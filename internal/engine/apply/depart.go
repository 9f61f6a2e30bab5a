package apply

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/progress"
)

// depart takes the install out of an object. only, if it is set, must be true of that.
func (r *Run) depart(ctx context.Context, t *task, d *plan.Departure, only func(*unstructured.Unstructured) bool) (*Wait, error) {
	if err := r.saveGenerated(ctx, d); err != nil {
		return r.retry(t, d.Ref, "remove", err)
	}
	if t.unwatch != nil {
		return r.awaitGone(t, d), nil
	}
	lingers := false
	err := r.fresh(ctx, d.Place, func(live *unstructured.Unstructured) error {
		var err error
		w := d.Against(live)
		if planned := r.plan.Live[d.Ref]; w.Action == plan.Delete && w.Note != "" && planned != nil && w.Note != d.Against(planned).Note {
			// The plan has not named these values.
			saving := *d
			saving.SavesEdits = true
			w = saving.Against(live)
		}
		switch {
		case w.Action == "" || only != nil && !only(live):
			return nil
		case w.Mark != nil:
			err = r.relabel(ctx, plan.View{Place: d.Place, Owners: d.Owners(live)}, live, w)
		default:
			var informed *plan.Departure
			if informed, err = r.informed(ctx, d, live); err != nil {
				return err
			}
			d = informed
			if w.Copy != nil {
				if err := r.saveCopy(ctx, t, d.Place, live, w.Copy); err != nil {
					return err
				}
			}
			t.deleted, lingers = live, len(live.GetFinalizers()) > 0 || d.IsCRD() || d.IsNamespace() || d.Kind == "Pod" || d.Orphans
			err = r.delete(ctx, t, d, live)
		}
		if err == nil {
			r.report(t, progress.Event{Kind: progress.Written, Object: d.Ref, Action: string(w.Action)})
		}
		return err
	})
	if err != nil {
		return r.retry(t, d.Ref, "remove", err)
	}
	if lingers {
		if err := r.reread(ctx, d.Place); err != nil {
			return r.retry(t, d.Ref, "remove", err)
		}
		r.watch(ctx, t, d.Place, nil)
		return r.awaitGone(t, d), nil
	}
	if t.deleted != nil && r.known(d.Ref) == t.deleted {
		r.learn(d.Ref, nil)
	}
	return nil, nil
}

func (r *Run) awaitGone(t *task, d *plan.Departure) *Wait {
	live := r.known(d.Ref)
	if live == nil || live.GetUID() != t.deleted.GetUID() {
		return nil
	}
	wait := &Wait{Object: d.Ref, Message: "being deleted"}
	if finalizers := slices.Sorted(slices.Values(live.GetFinalizers())); len(finalizers) > 0 {
		wait.Message += "; waiting for finalizer " + strings.Join(finalizers, ", ")
	}
	return wait
}

// informed returns a departure whose successor, if it has one, knows what it needs to about the live object.
func (r *Run) informed(ctx context.Context, d *plan.Departure, live *unstructured.Unstructured) (_ *plan.Departure, err error) {
	informed := *d
	if d.Successor != nil {
		informed.Successor, _, err = r.decide(ctx, d.Successor.Succeeding(live), nil)
	}
	return &informed, err
}

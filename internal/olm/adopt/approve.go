package adopt

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/olm/steps"
	"github.com/davit-k8s/davit/internal/release"
)

// Waiting is an adopted operator whose changes await an approval.
type Waiting struct {
	// Ref is its Subscription or ClusterExtension, or a CSV that has neither.
	release.Ref
	Findings finding.List

	store store
	// entries is the objects that have its holds, the one above last.
	entries []entry
}

func held(object metav1.Object) bool {
	return olm.Frozen(object) || olm.HoldUpgrade.On(object)
}

// ListWaiting returns those in a namespace, or in all if that is empty, and with extensions set, the ClusterExtensions too.
func ListWaiting(ctx context.Context, cluster *kube.Client, namespace string, extensions bool) ([]*Waiting, error) {
	s, err := newStore(ctx, cluster)
	if err != nil {
		return nil, err
	}
	var waiting []*Waiting
	for _, kind := range []schema.GroupKind{subscriptionKind, csvKind, extensionKind} {
		if kind == extensionKind {
			if namespace = ""; !extensions {
				break
			}
		}
		entries, err := s.list(ctx, kind, namespace, notCopied)
		if err != nil {
			return nil, err
		}
		for _, e := range slices.DeleteFunc(entries, func(e entry) bool { return !held(e.meta) }) {
			if i := slices.IndexFunc(waiting, func(w *Waiting) bool { return w.feeds(ctx, e) }); i >= 0 {
				waiting[i].entries = slices.Insert(waiting[i].entries, 0, e)
			} else {
				waiting = append(waiting, &Waiting{Ref: e.Ref, Findings: olm.Held(e.Ref, e.meta.Annotations), store: s, entries: []entry{e}})
			}
		}
	}
	return waiting, nil
}

// feeds reports whether w is the Subscription of a CSV. One that cannot be read is not, and the CSV is listed by itself.
func (w *Waiting) feeds(ctx context.Context, csv entry) bool {
	if w.GroupKind() != subscriptionKind || csv.Kind != kindCSV || csv.Namespace != w.Namespace {
		return false
	}
	sub, _ := w.store.get(ctx, w.Ref)
	if sub == nil {
		return false
	}
	name, _, _ := unstructured.NestedString(sub.Object, "spec", "name")
	return name == csv.meta.Annotations[model.InstallAnnotation]
}

// Unchecked reports whether the controller has yet to say if there is an upgrade.
func (w *Waiting) Unchecked() bool { return len(w.Findings) == 0 }

// Approve lifts the holds, unless they say something else by now. A retry or a revert has davit render the install.
func (w *Waiting) Approve(ctx context.Context) error {
	for _, e := range w.entries {
		changed := false
		err := w.store.edit(ctx, e.Ref, func(object *unstructured.Unstructured) {
			annotations := object.GetAnnotations()
			if changed = !slices.EqualFunc(olm.Held(e.Ref, annotations), olm.Held(e.Ref, e.meta.Annotations), finding.Finding.Equal); changed {
				return
			}
			renders := olm.HoldRetry.On(object) || olm.HoldRevert.On(object)
			maps.DeleteFunc(annotations, func(key, cause string) bool {
				// An upgrade that has not been shown stays held.
				shown := cause != "" || key != string(olm.HoldUpgrade)
				return shown && slices.Contains(olm.Holds(), olm.Hold(key)) || renders && key == olm.AsFoundAnnotation
			})
			object.SetAnnotations(annotations)
		})
		if err != nil {
			return fmt.Errorf("approve %s: %w", e.Ref, err)
		}
		if changed {
			return fmt.Errorf("what %s waits for has changed since it was shown\nRun this again to see it", w.Ref)
		}
	}
	return nil
}

// Held lists all that awaits an approval in a cluster.
func Held(ctx context.Context, cluster *kube.Client) (finding.List, error) {
	waiting, err := ListWaiting(ctx, cluster, "", true)
	var found finding.List
	for _, w := range waiting {
		if found = append(found, w.Findings...); w.Unchecked() {
			found = append(found, UpgradesUnchecked.On(w.String(), "the controller has not read its catalog yet; any upgrade is held").
				WithFix("To list what is held, run this command again."))
		}
	}
	return found, err
}

// AwaitVerdicts returns once the controller has looked for every upgrade, or the context has ended.
func AwaitVerdicts(ctx context.Context, cluster *kube.Client) {
	// Whatever is still unchecked is listed as that.
	_ = steps.Await(ctx, func() (bool, error) {
		waiting, err := ListWaiting(ctx, cluster, "", true)
		return slices.ContainsFunc(waiting, (*Waiting).Unchecked), err
	})
}

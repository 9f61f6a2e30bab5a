package source

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
	"github.com/davit-k8s/davit/internal/source/chart"
)

// carryGenerated finishes the generated values of a whole install, since one chart of a stack may read another's.
// The last Release may be nil.
func (l *Loader) carryGenerated(ctx context.Context, rel, last *release.Release, regenerate []chart.Regenerate) error {
	var keys []string
	var replaced []release.Place
	unmatched := slices.Clone(regenerate)
	for _, gen := range rel.GeneratedValues {
		for _, place := range gen.Places {
			unmatched = slices.DeleteFunc(unmatched, func(r chart.Regenerate) bool { return r.Names(place.Object, place.Path) })
			if key, isKey := generated.KeyOf(place.Path); isKey && generated.HasKeys(place.Object) {
				keys = append(keys, chart.Regenerate{Object: release.Ref{Kind: place.Object.Kind, Name: place.Object.Name}, Key: key}.String())
			}
			if place.Replaced != "" && len(regenerate) > 0 {
				replaced = append(replaced, place)
			}
		}
	}
	if slices.Sort(keys); len(unmatched) > 0 && len(keys) == 0 {
		return fmt.Errorf("%s cannot be regenerated: %s generates no key of a Secret or a ConfigMap\nIf you set the value yourself, set another", unmatched[0], rel.Name)
	} else if len(unmatched) > 0 {
		return fmt.Errorf("%s is not among the values that %s generates\nThose are %s", unmatched[0], rel.Name, prose.Some(slices.Compact(keys), 20))
	}
	if last == nil {
		last = &release.Release{}
	}
	rel.GeneratedValues = append(rel.GeneratedValues, generated.Retired(last, rel)...)
	rel.Concealed = generated.Exposed(last, rel)
	running, err := l.readWorkloads(ctx, generated.NewWorkloads(rel, last))
	if err != nil {
		return err
	}
	generated.Roll(rel, last, running, replaced)
	return nil
}

// readWorkloads returns those that exist. They may run on from an install whose record is gone.
func (l *Loader) readWorkloads(ctx context.Context, refs []release.Ref) (map[release.Ref]*unstructured.Unstructured, error) {
	running := map[release.Ref]*unstructured.Unstructured{}
	if l.Lookup == nil {
		return running, nil
	}
	var mu sync.Mutex
	return running, kube.Each(ctx, refs, func(ctx context.Context, ref release.Ref) error {
		live, err := l.Lookup(ctx, chart.Query{APIVersion: "apps/v1", Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name})
		mu.Lock()
		defer mu.Unlock()
		if len(live) > 0 {
			running[ref] = &unstructured.Unstructured{Object: live}
		}
		return err
	})
}

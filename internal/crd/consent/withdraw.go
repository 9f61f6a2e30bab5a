package consent

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/kube"
)

// Marked is a CRD that has either annotation, without the rest of its metadata.
type Marked struct {
	metav1.ObjectMeta
	// Consent is nil unless one is in force.
	Consent *Consent
	// all is the annotations, and spent those that let nothing through any more.
	all, spent []string
}

// List returns the CRDs that are marked. An annotation that a source ships does not count: it has no effect, and would come back.
func List(ctx context.Context, c *kube.Client) ([]Marked, error) {
	var marked []Marked
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return definitions(c).List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		if m := marksOf(item.(*metav1.PartialObjectMetadata), time.Now()); len(m.all) > 0 {
			marked = append(marked, m)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the CRDs: %w", err)
	}
	return marked, nil
}

func marksOf(crd metav1.Object, now time.Time) Marked {
	m := Marked{ObjectMeta: metav1.ObjectMeta{Name: crd.GetName(), UID: crd.GetUID(), ResourceVersion: crd.GetResourceVersion()}}
	given, inForce := Of(crd, now)
	if inForce {
		m.Consent = &given
	}
	for annotation, current := range map[string]bool{
		Annotation:        inForce,
		CheckedAnnotation: strings.HasPrefix(crd.GetAnnotations()[CheckedAnnotation], checkedPrefix(crd)),
	} {
		_, has := crd.GetAnnotations()[annotation]
		if labelled := annotation == Annotation && crd.GetLabels()[Label] != ""; !has && !labelled || shipped(crd, annotation) {
			continue
		}
		if m.all = append(m.all, annotation); !current {
			m.spent = append(m.spent, annotation)
		}
	}
	return m
}

// WithdrawSpent removes the annotations that have had their time. The API server cannot tell
// the time, so it would honour an expired consent whenever the guard is down.
func WithdrawSpent(ctx context.Context, c *kube.Client) error {
	return withdraw(ctx, c, func(m Marked) []string { return m.spent })
}

// WithdrawAll removes every annotation.
func WithdrawAll(ctx context.Context, c *kube.Client) error {
	return withdraw(ctx, c, func(m Marked) []string { return m.all })
}

func withdraw(ctx context.Context, c *kube.Client, which func(Marked) []string) error {
	return kube.RetryOnConflict(ctx, func() error {
		marked, err := List(ctx, c)
		if err != nil {
			return err
		}
		return kube.Each(ctx, marked, func(ctx context.Context, m Marked) error {
			removals := map[string]*string{}
			for _, annotation := range which(m) {
				removals[annotation] = nil
			}
			if len(removals) == 0 {
				return nil
			}
			_, err := annotate(ctx, c, &m, removals)
			return client.IgnoreNotFound(err)
		})
	})
}

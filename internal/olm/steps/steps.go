// Package steps is a plan whose steps are not the engine's, as an adoption and a
// move between OLM v0 and v1 have. Each can be repeated, so the next run finishes a killed one.
package steps

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// Step is one row of a plan.
type Step struct {
	Action string `json:"action"`
	release.Ref
	Note string `json:"note,omitempty"`
	// Manifest is what is created, if that is worth showing.
	Manifest *unstructured.Unstructured `json:"manifest,omitempty"`

	Do func(context.Context) error `json:"-"`
}

// List is some steps, in order.
type List []Step

// Add appends a step.
func (l *List) Add(action string, ref release.Ref, note string, do func(context.Context) error) {
	*l = append(*l, Step{Action: action, Ref: ref, Note: note, Do: do})
}

// Run takes the steps, and tells of each before it begins.
func (l List) Run(ctx context.Context, begin func(Step)) error {
	for _, step := range l {
		begin(step)
		if err := step.Do(ctx); err != nil {
			return fmt.Errorf("%s %s: %w", step.Action, step.Ref, finding.MidRun(err))
		}
	}
	return nil
}

// Await waits until a check finds nothing left. One that fails for a moment is made again.
func Await(ctx context.Context, left func() (bool, error)) error {
	return kube.Poll(ctx, kube.Backoff(100*time.Millisecond, time.Second), func() (bool, error) {
		some, err := left()
		if kube.Transient(err) {
			return false, nil
		}
		return !some && err == nil, err
	})
}

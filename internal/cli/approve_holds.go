package cli

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/door/adopt"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
)

type approveHoldsOutput struct {
	Kind      string       `json:"kind"`
	Namespace string       `json:"namespace,omitempty"`
	Name      string       `json:"name"`
	Findings  finding.List `json:"findings"`
	Approved  bool         `json:"approved"`
}

// heldOperators returns the adopted operators that have something to approve.
func (a *app) heldOperators(ctx context.Context, client *kube.Client, namespace string) ([]*adopt.Waiting, error) {
	waiting, err := adopt.ListWaiting(ctx, client, namespace, *a.connection.Namespace == "")
	if apierrors.IsForbidden(err) {
		// The right to approve a namespace's InstallPlans is enough for those.
		return nil, nil
	}
	return slices.DeleteFunc(waiting, (*adopt.Waiting).Unchecked), err
}

// approveHolds is approve for an adopted operator.
func (a *app) approveHolds(ctx context.Context, held *adopt.Waiting, yes, dryRun bool) error {
	w := a.preamble()
	result := approveHoldsOutput{Kind: held.Kind, Namespace: held.Namespace, Name: held.Name, Findings: held.Findings}
	w.Printf("%s\n", term.Bold.Of(fmt.Sprintf("%s has been held since it was adopted:", held.Ref)))
	for _, f := range held.Findings {
		w.Paragraph("  ", f.Cause)
	}
	if !dryRun {
		if err := a.confirm(ctx, yes, "Approve?"); err != nil {
			return err
		}
		if err := held.Approve(ctx); err != nil {
			return err
		}
		result.Approved = true
	}
	return a.print(result, func(w *term.Writer) {
		if result.Approved {
			w.Printf("Approved.\n")
		}
	})
}

package observe

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
)

var dry = []string{metav1.DryRunAll}

func dryRun(ctx context.Context, client *kube.Client, run plan.DryRun) plan.Verdict {
	manifest := &unstructured.Unstructured{Object: maps.Clone(run.Manifest.Object)}
	metadata, _ := manifest.Object["metadata"].(map[string]any)
	manifest.Object["metadata"] = maps.Clone(metadata)
	// A busy object's status moves on between the read and the question.
	manifest.SetResourceVersion("")
	var verdict plan.Verdict
	if run.Homeless {
		manifest.SetNamespace(metav1.NamespaceDefault)
	} else {
		ctx = kube.WithWarnings(ctx, func(text string) { verdict.Warnings = append(verdict.Warnings, fields.Redact(text, manifest)) })
	}
	result, err := client.Apply(ctx, run.Resource, manifest, metav1.PatchOptions{FieldManager: run.Manager, DryRun: dry})
	if err == nil {
		verdict.Result = result
		return verdict
	}

	// If the manifest is valid as a new object, what is wrong is the change to this one.
	validAsNew := func() bool {
		_, err := client.In(run.Resource, manifest.GetNamespace()).Create(ctx, manifest, metav1.CreateOptions{DryRun: dry})
		return apierrors.IsAlreadyExists(err)
	}
	message := fields.Redact(err.Error(), manifest)
	switch {
	case run.Homeless && (!isMalformed(err) || apierrors.IsInvalid(err) && validAsNew()):
		// The stand-in namespace's own policies and objects say nothing of the real one.
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err) && run.Kind == "Pod":
		// It refers to a role or an account that this plan creates.
	case kube.Transient(err):
		verdict.Silence = message
	default:
		verdict.Refusal = message
		verdict.Immutable = run.Exists && apierrors.IsInvalid(err) && isMalformed(err) && validAsNew()
	}
	return verdict
}

// isMalformed tells a fault in an object's own fields from a policy's refusal.
func isMalformed(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok:
		return false
	case apierrors.IsInvalid(err):
		details := status.ErrStatus.Details
		return details != nil && slices.ContainsFunc(details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" })
	default:
		// This is how the server reports a manifest that does not fit the kind's schema.
		return status.ErrStatus.Code == http.StatusInternalServerError && status.ErrStatus.Reason == metav1.StatusReasonUnknown
	}
}

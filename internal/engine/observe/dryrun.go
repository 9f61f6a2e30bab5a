package observe

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
)

var dry = []string{metav1.DryRunAll}

// rehearsal asks the server about one write, in the very form in which it would be made.
type rehearsal struct {
	plan.DryRun
	client  *kube.Client
	verdict plan.Verdict
}

func dryRun(ctx context.Context, client *kube.Client, run plan.DryRun) plan.Verdict {
	r := &rehearsal{DryRun: run, client: client}
	// A busy object's status moves on between the read and the question.
	r.Manifest = unversioned(run.Manifest)
	if run.Homeless {
		r.Manifest.SetNamespace(metav1.NamespaceDefault)
	}
	err := r.write(ctx)
	if err != nil && run.Live != nil && isInvalid(err) {
		// A patch drops the nulls in a CRD's schema, for which the apply after it is refused.
		patch := func(object *unstructured.Unstructured) error { return r.patch(ctx, object) }
		if (!run.IsCRD() || patch(run.After) != nil) && r.clear(err, run.After, patch) {
			return r.verdict
		}
		// If it is valid as a new object, what is wrong is the change to this one.
		fresh := run.Fresh()
		create := func(object *unstructured.Unstructured) error { return r.create(ctx, object) }
		asNew := create(fresh)
		r.verdict.Immutable = asNew == nil || isInvalid(asNew) && r.clear(asNew, fresh, create)
		if r.verdict.Immutable && run.IsStatefulSet() {
			r.verdict.Successor = r.defaulted(ctx, fields.Without(fresh, r.verdict.Cleared))
		}
	}
	if err == nil {
		return r.verdict
	}
	switch message := r.redact(err.Error()); {
	case run.Homeless && (!isInvalid(err) && !kube.Malformed(err) || isInvalid(err) && r.create(ctx, r.Manifest) == nil):
		// The stand-in namespace's own policies and objects say nothing of the real one.
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err) && run.Kind == "Pod":
		// It refers to a role or an account that this plan creates.
	case kube.Transient(err):
		r.verdict.Silence = message
	default:
		r.verdict.Refusal = message
	}
	return r.verdict
}

// Result returns what the server would make of an apply, or nil if it refuses.
func Result(ctx context.Context, client *kube.Client, run plan.DryRun) *unstructured.Unstructured {
	return dryRun(ctx, client, run).Result
}

func unversioned(object *unstructured.Unstructured) *unstructured.Unstructured {
	copied := &unstructured.Unstructured{Object: maps.Clone(object.Object)}
	metadata, _ := copied.Object["metadata"].(map[string]any)
	copied.Object["metadata"] = maps.Clone(metadata)
	copied.SetResourceVersion("")
	return copied
}

// podTemplateDump matches the whole pod template that the server quotes when a Job's may not change.
var podTemplateDump = regexp.MustCompile(`(spec\.template: )Invalid value: \S*\{.*\}: (field is immutable)`)

// redact also hides the values that others keep in a Secret, which the server sees in a patch.
func (r *rehearsal) redact(message string) string {
	message = podTemplateDump.ReplaceAllString(message, "$1$2")
	if message = fields.Redact(message, r.Manifest); r.Live != nil {
		message = fields.Redact(message, r.Live)
	}
	return message
}

func (r *rehearsal) write(ctx context.Context) error {
	apply := func(ctx context.Context) (*unstructured.Unstructured, error) {
		return r.client.Apply(ctx, r.Resource, r.Manifest, metav1.PatchOptions{FieldManager: r.Manager, DryRun: dry})
	}
	if !r.Patch {
		return r.ask(ctx, apply)
	}
	if r.IsWorkload() {
		// The apply that follows the patch is stricter about repeats in a pod's lists.
		if _, err := apply(ctx); kube.Malformed(err) {
			return err
		}
	}
	return r.patch(ctx, r.After)
}

func (r *rehearsal) patch(ctx context.Context, after *unstructured.Unstructured) error {
	return r.ask(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return r.client.Patch(ctx, r.Resource, r.Live, after, metav1.PatchOptions{FieldManager: r.Manager, DryRun: dry})
	})
}

func (r *rehearsal) create(ctx context.Context, object *unstructured.Unstructured) error {
	object = unversioned(object)
	// The server checks a port or an address before the name, and the object itself has those that it asks for.
	err := retry(ctx, func() error {
		_, err := r.client.In(r.Resource, object.GetNamespace()).Create(ctx, object, metav1.CreateOptions{DryRun: dry})
		return err
	})
	if apierrors.IsAlreadyExists(err) || r.Live != nil && r.Kind == "Service" && err != nil && strings.Contains(err.Error(), "already allocated") {
		return nil
	}
	if err == nil && r.Homeless {
		return errors.New("nothing of its name is in the way")
	}
	return err
}

// defaulted returns an object as the server would store it, or nil. Its own name is taken, so it is asked under another.
func (r *rehearsal) defaulted(ctx context.Context, object *unstructured.Unstructured) *unstructured.Unstructured {
	object = unversioned(object)
	object.SetName("")
	object.SetGenerateName("davit-")
	stored, err := r.client.In(r.Resource, object.GetNamespace()).Create(ctx, object, metav1.CreateOptions{DryRun: dry})
	if err != nil {
		return nil
	}
	return stored
}

// ask keeps the result and the warnings of a request that is accepted.
func (r *rehearsal) ask(ctx context.Context, request func(context.Context) (*unstructured.Unstructured, error)) error {
	return retry(ctx, func() error {
		var warnings []string
		result, err := request(kube.WithWarnings(ctx, func(text string) { warnings = append(warnings, r.redact(text)) }))
		if err == nil {
			if r.verdict.Result = result; !r.Homeless {
				r.verdict.Warnings = warnings
			}
		}
		return err
	})
}

// retry does not wait for a webhook that is down: the run may be what brings it back.
func retry(ctx context.Context, request func() error) error {
	var final error
	err := kube.Retry(ctx, func() error {
		if final = request(); final != nil && strings.Contains(final.Error(), "webhook") {
			return nil
		}
		return final
	})
	if err != nil {
		return err
	}
	return final
}

// clear looks for the least that must be taken out of an object for the server to accept it.
func (r *rehearsal) clear(refusal error, object *unstructured.Unstructured, try func(*unstructured.Unstructured) error) bool {
	var refused []string
	exclusive, tried := isClash(refusal), 0
	for reach := range fields.Reaches {
		for _, cause := range causes(refusal) {
			refused = append(refused, cause.Field)
		}
		siblings := r.Siblings(object, refused, reach)
		if len(siblings) == tried {
			continue
		}
		if tried, refusal = len(siblings), try(fields.Without(object, siblings)); refusal != nil {
			continue
		}
		for i := len(siblings) - 1; i >= 0 && len(siblings) > 1; i-- {
			if fewer := slices.Delete(slices.Clone(siblings), i, i+1); try(fields.Without(object, fewer)) == nil {
				siblings = fewer
			}
		}
		r.verdict.Cleared, r.verdict.Exclusive = siblings, exclusive
		return true
	}
	return false
}

// isClash reports whether the server refuses only two forms of one setting. It then also fails to find a volume that it has refused.
func isClash(err error) bool {
	rest := slices.DeleteFunc(causes(err), func(cause metav1.StatusCause) bool { return cause.Type == metav1.CauseTypeFieldValueNotFound })
	return len(rest) > 0 && !slices.ContainsFunc(rest, func(cause metav1.StatusCause) bool {
		return cause.Type != metav1.CauseTypeForbidden && cause.Type != metav1.CauseTypeFieldValueDuplicate
	})
}

func causes(err error) []metav1.StatusCause {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(status.ErrStatus.Details.Causes), func(cause metav1.StatusCause) bool { return cause.Field == "" })
}

// isInvalid tells a fault in an object's own fields from a policy's refusal.
func isInvalid(err error) bool { return len(causes(err)) > 0 }

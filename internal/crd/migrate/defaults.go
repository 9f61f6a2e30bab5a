package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/remedy"
)

// DefaultNotStored is raised by a scan.
var DefaultNotStored = finding.Define(finding.Definition{
	Code: "DefaultNotStored", Severity: finding.Warning,
	Meaning: "A default is changed or removed, and objects show the old one that they may not store. A plain apply would change their value. A note in davit's own plans, which rewrite those objects first.",
})

// keeper rewrites the objects that may not store a default which is about to
// change. Any write stores what a read shows.
type keeper struct {
	writer
	defaults check.Defaults
	readOnly bool

	mu      sync.Mutex
	count   int
	fields  map[string]bool
	refusal string
}

func newKeeper(c *kube.Client, live, next *versions.CRD, options metav1.PatchOptions) *keeper {
	return &keeper{
		writer:   writer{client: c, crd: live, version: versions.Readable(live), options: options},
		defaults: check.ChangedDefaults(live, next), fields: map[string]bool{},
	}
}

// add may be called concurrently. A dry run tries only the first few objects.
func (k *keeper) add(ctx context.Context, object *unstructured.Unstructured) error {
	fields := k.defaults.Unstored(object)
	if len(fields) == 0 {
		return nil
	}
	k.mu.Lock()
	k.count++
	for _, field := range fields {
		k.fields[field] = true
	}
	sampled := k.count <= sampleSize
	k.mu.Unlock()
	if len(k.options.DryRun) > 0 && !sampled {
		return nil
	}
	meta := metaOf(object)
	err := k.store(ctx, meta)
	// An admission webhook that is down gives an internal error, which waiting may never fix.
	if err == nil || ctx.Err() != nil || kube.Transient(err) && !apierrors.IsInternalError(err) {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if refusal := fmt.Sprintf("%s cannot be rewritten: %v", k.describe(meta), err); k.refusal == "" || refusal < k.refusal {
		k.refusal = refusal
	}
	return nil
}

func (k *keeper) store(ctx context.Context, object *objects.Meta) error {
	for _, stored := range versions.Stored(k.crd) {
		if lost := slices.Concat(check.Gap(k.crd, stored, k.version), check.Gap(k.crd, stored, versions.Storage(k.crd))); len(lost) > 0 {
			return errors.New("it may be stored in " + stored + ", and a write would drop " + lost[0])
		}
	}
	if k.readOnly {
		return nil
	}
	// A write of the status stores the whole object too, and few admission webhooks ask to see it.
	if subresources := versions.Find(k.crd, k.version).Subresources; subresources != nil && subresources.Status != nil {
		w := k.writer
		w.subresources = []string{"status"}
		if _, err := w.rewrite(ctx, object); err == nil {
			return nil
		}
	}
	_, err := k.rewrite(ctx, object)
	return err
}

func (k *keeper) findings() finding.List {
	fields := prose.Some(slices.Sorted(maps.Keys(k.fields)), 5)
	switch name := k.crd.Name; {
	case k.refusal != "":
		return finding.List{check.DefaultFlips.On(objectOf(k.crd), "objects that do not store %s would lose the old default, and %s", fields, k.refusal).
			Discreetly("objects that do not store %s would lose the old default, and one cannot be rewritten", fields).
			WithFix("Set the field in those objects, or fix what refuses the write.").Or("Or accept the new default with %s.", check.DefaultFlips.Allow(name))}
	case k.count > 0:
		// The command names a version, since the one that kubectl prefers may lack a field.
		return finding.List{DefaultNotStored.On(objectOf(k.crd), "%s may not store the old default of %s, and must be rewritten first to keep it", prose.Count(k.count, "object"), fields).
			WithFix("davit install does that. A check cannot tell whether it has been done. Otherwise put the old default back if it has gone, and run: %s | %s",
				remedy.Run("kubectl", "get", k.crd.Spec.Names.Plural+"."+k.version+"."+k.crd.Spec.Group, "-A", "-o", "json"), remedy.Run("kubectl", "replace", "-f", "-"))}
	default:
		return nil
	}
}

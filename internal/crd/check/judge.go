// Package check says what a change to a CRD would do. A Judge runs the stored
// objects through the API server's own pruning, defaulting, validation and CEL;
// Compare looks at the two definitions alone. Neither does I/O.
package check

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Judge weighs one change to a CRD against its stored objects. Its memory does
// not grow with their number, and Add may be called concurrently.
//
// Where next has a conversion webhook, the Judge leaves conversion to it. To
// ask what would happen without, judge versions.WithoutWebhook(next).
type Judge struct {
	live, next *versions.CRD
	trials     []trial
	// Validators are compiled on first use: most CRDs have no objects.
	before, after map[string]func() (*validator, error)
	tally         tally
}

// NewJudge returns a Judge of the change from live to next.
func NewJudge(live, next *versions.CRD) *Judge {
	return &Judge{
		live: live, next: next,
		trials: trialsOf(live, next),
		before: validatorsOf(live), after: validatorsOf(next),
		tally: tally{harms: map[harm]*victims{}},
	}
}

func validatorsOf(crd *versions.CRD) map[string]func() (*validator, error) {
	validators := map[string]func() (*validator, error){}
	for _, name := range versions.Names(crd) {
		validators[name] = sync.OnceValues(func() (*validator, error) { return newValidator(crd, name) })
	}
	return validators
}

// NeedsScan reports whether a change could harm a stored object. It is false
// for the same schemas, or ones that differ only in documentation.
func NeedsScan(live, next *versions.CRD) bool { return len(trialsOf(live, next)) > 0 }

// Versions returns the versions in which every object must be read and given to Add.
func (j *Judge) Versions() []string {
	var names []string
	for _, t := range j.trials {
		if t.read != "" && !slices.Contains(names, t.read) {
			names = append(names, t.read)
		}
	}
	return names
}

// Add judges one object, as the live CRD serves it. The object is not changed.
func (j *Judge) Add(ctx context.Context, object *unstructured.Unstructured) error {
	version := object.GroupVersionKind().Version
	var harms []harm
	for _, t := range j.trials {
		if t.read != version {
			continue
		}
		try := j.try
		if t.unserves {
			try = j.tryUnserving
		}
		found, err := try(ctx, t, object)
		if err != nil {
			return err
		}
		harms = append(harms, found...)
	}
	// CEL reports a cancelled context as a broken rule.
	if err := ctx.Err(); err != nil {
		return err
	}
	j.tally.add(strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/"), harms)
	return nil
}

func (j *Judge) try(ctx context.Context, t trial, object *unstructured.Unstructured) ([]harm, error) {
	next, err := j.after[t.to]()
	if err != nil {
		return nil, err
	}
	before := withoutManagedFields(object.Object)
	after := runtime.DeepCopyJSON(before)
	next.decode(after)

	var harms []harm
	for _, path := range lostFields(before, after, schemaOf(j.live, t.read), "") {
		h := harm{code: ValueDropped, from: t.read, to: t.to, path: path}
		if t.exposes {
			h.code, h.preferred = FieldNotCarried, t.to == versions.Preferred(j.next)
		}
		harms = append(harms, h)
	}
	// Objects are validated only in the version that a client writes in.
	if t.exposes || !versions.Serves(j.next, t.to) {
		return harms, nil
	}
	after["apiVersion"] = versions.APIVersion(j.next, t.to)
	errs, err := newErrors(ctx, next, after, j.before[t.read], before)
	if err != nil || len(errs) == 0 {
		return harms, err
	}
	old := after
	if t.read != t.to {
		// Only the request gets the new version's defaults, so they count as a change.
		old = runtime.DeepCopyJSON(before)
		old["apiVersion"] = after["apiVersion"]
		next.prune(old)
	}
	stuck := !next.writable(ctx, after, old)
	for _, err := range errs {
		path, rule := describe(err, schemaOf(j.next, t.to), after)
		harms = append(harms, harm{code: ObjectInvalid, from: t.read, to: t.to, path: path, rule: rule, stuck: stuck})
	}
	return harms, nil
}

// tryUnserving returns the values that no served version of next shows.
func (j *Judge) tryUnserving(_ context.Context, t trial, object *unstructured.Unstructured) ([]harm, error) {
	before, schema := withoutManagedFields(object.Object), schemaOf(j.live, t.read)
	lost := lostFields(before, map[string]any{"apiVersion": before["apiVersion"], "kind": before["kind"], "metadata": before["metadata"]}, schema, "")
	for _, name := range versions.Served(j.next) {
		next, err := j.after[name]()
		if err != nil {
			return nil, err
		}
		after := runtime.DeepCopyJSON(before)
		next.decode(after)
		lost = commonPaths(lost, lostFields(before, after, schema, ""))
	}
	harms := make([]harm, len(lost))
	for i, path := range lost {
		harms[i] = harm{code: ValueDropped, from: t.read, path: path}
	}
	return harms, nil
}

// commonPaths returns the paths that lie within one of a and one of b.
func commonPaths(a, b []string) []string {
	var common []string
	for _, pair := range [][2][]string{{a, b}, {b, a}} {
		for _, path := range pair[0] {
			if slices.ContainsFunc(pair[1], func(parent string) bool { return within(path, parent) }) {
				common = append(common, path)
			}
		}
	}
	slices.Sort(common)
	return slices.Compact(common)
}

// withoutManagedFields spares copying what is often most of an object and no
// schema can see.
func withoutManagedFields(object map[string]any) map[string]any {
	object = maps.Clone(object)
	if metadata, ok := object["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "managedFields")
		object["metadata"] = metadata
	}
	return object
}

// Findings returns the whole verdict on the change, given the objects added so
// far: what blocks it, and notes on what could harm a future object.
func (j *Judge) Findings() finding.List {
	j.tally.mu.Lock()
	defer j.tally.mu.Unlock()
	object := release.CRDRef(j.next.Name).String()
	found := slices.Concat(identityChanges(j.live, j.next), j.storageNotes(), j.blindSpots(), Uncarried(j.live, j.next))
	harmed := map[string]bool{}
	for h, victims := range j.tally.harms {
		harmed[h.path] = true
		kind := j.live.Spec.Names.Kind
		f := h.finding(object, j.next.Name, victims.describe(kind)).Discreetly("%s", h.counted(kind, victims.count))
		if h.code == ValueDropped && versions.Readable(j.next) == "" {
			f = f.WithFix("Keep a version served.").
				Or("Or accept the loss with %s %s.", h.code.Allow(j.next.Name), remedy.Backup.Is("FILE"))
		} else if h.code == ValueDropped && h.to == versions.Storage(j.next) {
			f = j.withRule(f, h)
		}
		found = append(found, f)
	}
	others := slices.DeleteFunc(changesOf(j.live, j.next), func(c change) bool { return harmed[c.path] })
	lead := "no stored object is harmed, but a future one could be: "
	if found.Err() != nil {
		lead = "future objects could be harmed too: "
	}
	return append(found, summarise(object, lead, others)...).Sorted()
}

func (j *Judge) storageNotes() finding.List {
	var found finding.List
	object, target := release.CRDRef(j.next.Name).String(), versions.Storage(j.next)
	if dropped := versions.DroppedStored(j.live, j.next); len(dropped) > 0 {
		found = append(found, StoredVersionDropped.On(object, "objects may be stored in %s, which the new CRD lacks; they are migrated to %s first",
			strings.Join(dropped, ", "), target))
	}
	if versions.RouteOf(j.live, j.next) == versions.ByNextWebhook && versions.Storage(j.live) != target {
		found = append(found, ConversionUnchecked.On(object, "storage moves from %s to %s through a webhook that is not running yet",
			versions.Storage(j.live), target))
	}
	return found
}

// blindSpots reports the fields at risk that the version read does not show.
func (j *Judge) blindSpots() finding.List {
	var found finding.List
	for _, t := range j.trials {
		if t.read == t.from || (t.read != "" && j.tally.objects == 0) {
			continue
		}
		stored := schemaOf(j.live, t.from)
		atRisk := missingFields(stored, schemaOf(j.next, t.to))
		if t.read != "" && !versions.HasWebhook(j.live) {
			hidden := missingFields(stored, schemaOf(j.live, t.read))
			atRisk = slices.DeleteFunc(atRisk, func(path string) bool {
				return !slices.ContainsFunc(hidden, func(h string) bool { return within(path, h) || within(h, path) })
			})
		}
		if len(atRisk) > 0 {
			found = append(found, ObjectsUnreadable.On(release.CRDRef(j.next.Name).String(),
				"objects in %s, which is not served yet and so cannot be read, would lose any value in %s", t.from, prose.Some(atRisk, 5)).
				WithFix("Set served: true on %s in a change of its own, so that they can be checked, and run again.", t.from))
		}
	}
	return found
}

// within reports whether path is parent or lies under it.
func within(path, parent string) bool {
	rest, ok := strings.CutPrefix(path, parent)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

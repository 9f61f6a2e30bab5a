package migrate

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"runtime"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
)

// Preview is what rules would make of a CRD's objects.
type Preview struct {
	// Objects is how many there are, and Changed how many of them change in more than their version.
	Objects, Changed int
	// Late means that some have been written in the old version since these rules last ran.
	Late bool
	// Marks means that the two forms of some object look alike.
	Marks bool
	// Before and After are the first of those by name, or nil.
	Before, After *unstructured.Unstructured
	Findings      finding.List

	// states is the objects that were seen, by their UIDs and resourceVersions.
	states objects.Fingerprint
}

// isCurrent reports whether no object has been written since. Their metadata is much cheaper to list than they are to convert.
func (p Preview) isCurrent(ctx context.Context, c *kube.Client, crd *versions.CRD) (bool, error) {
	var now objects.Fingerprint
	for object, err := range objects.AllMeta(ctx, c, crd) {
		if err != nil {
			return false, err
		}
		_ = now.Add(object.UID, object.ResourceVersion) // Texts encode.
	}
	return now == p.states, nil
}

// Unneeded reports whether a change that takes no object out of the rules' version is better made without them, given its verdict as
// it is: they change nothing, or they are for a schema that has yet to come.
func (p Preview) Unneeded(c *convert.Stored, plain finding.List) bool {
	if c.From() != versions.Storage(c.Next) && slices.Contains(versions.Stored(c.Live), c.From()) || versions.ConvertingFrom(c.Live) != "" || p.Late || p.Findings.Has(convert.Refused) || p.Findings.Has(convert.FormInDoubt) {
		return false
	}
	return p.Changed == 0 || c.From() == versions.Storage(c.Next) && p.Findings.Err() != nil && plain.Err() == nil
}

// some counts objects, and keeps the first names.
type some struct {
	count int
	first []string
}

func (s some) with(name string) some {
	return some{s.count + 1, slices.Sorted(slices.Values(append(s.first, name)))[:min(s.count+1, 3)]}
}

// tally is a Preview that is being made.
type tally struct {
	Preview
	rules *convert.Stored

	mu sync.Mutex
	// refused and errs are by the refusal's text.
	refused   map[string]some
	errs      map[string]error
	doubted   map[convert.Outcome]some
	rewriters map[string]bool
}

func (t *tally) add(stored, converted *unstructured.Unstructured, outcome convert.Outcome, err error) {
	name, late, rewriters := objects.Name(stored), t.rules.IsLate(stored), t.rules.Rewriters(stored)
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.states.Add(stored.GetUID(), stored.GetResourceVersion()) // Texts encode.
	if t.Objects, t.Late = t.Objects+1, t.Late || late; err != nil {
		t.refused[err.Error()], t.errs[err.Error()] = t.refused[err.Error()].with(name), err
		return
	}
	if outcome == convert.TakenForNew || outcome == convert.TakenForOld {
		t.doubted[outcome] = t.doubted[outcome].with(name)
	}
	if !outcome.Changes() {
		return
	}
	t.Marks = t.Marks || outcome != convert.Changed
	if t.Changed++; t.Before == nil || name < objects.Name(t.Before) {
		t.Before, t.After = stored, converted
	}
	for _, manager := range rewriters {
		t.rewriters[manager] = true
	}
}

func (t *tally) findings() (found finding.List) {
	live := t.rules.Live
	who := func(group some) string { return live.Spec.Names.Kind + " " + prose.SomeOf(group.first, group.count) }
	for _, text := range slices.Sorted(maps.Keys(t.refused)) {
		found = append(found, convert.RefusalOf(objectOf(live), who(t.refused[text]), t.errs[text]))
	}
	for _, outcome := range slices.Sorted(maps.Keys(t.doubted)) {
		found = append(found, t.rules.Doubt(outcome, who(t.doubted[outcome])))
	}
	if len(t.rewriters) > 0 {
		found = append(found, convert.OldFormApplied.On(objectOf(live), "%s wrote its objects in the old form, in a version that stays served, and applying the same again would undo their conversion and may erase values",
			prose.Some(slices.Sorted(maps.Keys(t.rewriters)), 3)).WithFix("Put those manifests through davit crd convert, with the same rules, before they are applied again."))
	}
	return found
}

// Preview runs the rules over every object, and each result through the new schema. It writes nothing.
func (s Scanner) Preview(ctx context.Context, c *convert.Stored) (Preview, error) {
	settled := c.Interim.DeepCopy()
	settled.Status.StoredVersions = []string{versions.Storage(settled)}
	judge := check.NewJudge(settled, c.Next)
	t := &tally{rules: c, refused: map[string]some{}, errs: map[string]error{}, doubted: map[convert.Outcome]some{}, rewriters: map[string]bool{}}
	err := objects.Each(ctx, s.asStored(ctx, c), runtime.GOMAXPROCS(0), func(ctx context.Context, stored *unstructured.Unstructured) error {
		converted, outcome, err := c.Convert(ctx, stored)
		if t.add(stored, converted, outcome, err); err != nil {
			return context.Cause(ctx)
		}
		return s.judge(ctx, judge, converted)
	})
	var late finding.List
	if err == nil {
		late, err = oldFormWritten(ctx, s.Client, c.Live, earlierForms(c))
	}
	// Its notes would compare the new schema with the interim one, which nobody has written.
	harms := slices.DeleteFunc(judge.Findings(), func(f finding.Finding) bool { return f.Severity == finding.Note })
	t.Findings = slices.Concat(t.findings(), c.OtherRules(), late, Terminating(c.Live), c.Misspelt(), harms).Sorted()
	return t.Preview, err
}

// Verdict is Scan for a change that may come with rules, which may be nil.
func (s Scanner) Verdict(ctx context.Context, live, next *versions.CRD, c *convert.Stored) (finding.List, error) {
	if c == nil {
		return s.Scan(ctx, live, next)
	}
	preview, err := s.Preview(ctx, c)
	return preview.Findings, err
}

// asStored yields each object with all the values that the interim CRD will show. With no webhook, another stored version may show more.
func (s Scanner) asStored(ctx context.Context, c *convert.Stored) iter.Seq2[*unstructured.Unstructured, error] {
	shown := versions.Readable(c.Live)
	all := objects.All(ctx, s.Client, c.Live, shown)
	for _, stored := range versions.Stored(c.Live) {
		if versions.Serves(c.Live, stored) && len(check.Gap(c.Live, stored, shown)) > 0 {
			all = overlaid(all, objects.All(ctx, s.Client, c.Live, stored))
		}
	}
	return all
}

// overlaid adds to each object the fields that another view of it has. Both come in the order of their names.
func overlaid(base, views iter.Seq2[*unstructured.Unstructured, error]) iter.Seq2[*unstructured.Unstructured, error] {
	return func(yield func(*unstructured.Unstructured, error) bool) {
		nextView, stop := iter.Pull2(views)
		defer stop()
		view, viewErr, more := nextView()
		for object, err := range base {
			for err == nil && viewErr == nil && more && objects.Name(view) < objects.Name(object) {
				view, viewErr, more = nextView()
			}
			if err = cmp.Or(err, viewErr); err == nil && more && view.GetUID() == object.GetUID() {
				fill(object.Object, view.Object)
			}
			if !yield(object, err) {
				return
			}
		}
	}
}

func fill(into, from any) {
	switch into := into.(type) {
	case map[string]any:
		fields, _ := from.(map[string]any)
		for key, value := range fields {
			if _, has := into[key]; has {
				fill(into[key], value)
			} else {
				into[key] = value
			}
		}
	case []any:
		items, _ := from.([]any)
		for i := range min(len(into), len(items)) {
			fill(into[i], items[i])
		}
	}
}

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
}

// Unneeded reports whether a change that takes no object out of the rules' version is better made without them, given its verdict as
// it is: they change nothing, or they are for a schema that has yet to come.
func (p Preview) Unneeded(c *convert.Stored, plain finding.List) bool {
	if c.From() != versions.Storage(c.Next) && slices.Contains(versions.Stored(c.Live), c.From()) || versions.ConvertingFrom(c.Live) != "" || p.Late || p.Findings.Has(convert.Refused) {
		return false
	}
	return p.Changed == 0 || c.From() == versions.Storage(c.Next) && p.Findings.Err() != nil && plain.Err() == nil
}

// refusals is the objects that each rule refuses, by the refusal's text.
type refusals map[string]*refused

type refused struct {
	err   error
	count int
	first []string
}

func (r refusals) add(name string, err error) {
	group := cmp.Or(r[err.Error()], &refused{err: err})
	group.count, group.first = group.count+1, slices.Sorted(slices.Values(append(group.first, name)))[:min(group.count+1, 3)]
	r[err.Error()] = group
}

// Preview runs the rules over every object, and each result through the new schema. It writes nothing.
func (s Scanner) Preview(ctx context.Context, c *convert.Stored) (Preview, error) {
	settled := c.Interim.DeepCopy()
	settled.Status.StoredVersions = []string{versions.Storage(settled)}
	judge, refusing := check.NewJudge(settled, c.Next), refusals{}
	var mu sync.Mutex
	var p Preview
	err := objects.Each(ctx, s.asStored(ctx, c), runtime.GOMAXPROCS(0), func(ctx context.Context, stored *unstructured.Unstructured) error {
		converted, outcome, err := c.Convert(ctx, stored)
		mu.Lock()
		p.Late = p.Late || c.IsLate(stored)
		if p.Objects++; err != nil {
			refusing.add(objects.Name(stored), err)
		} else if outcome != convert.Kept {
			p.Marks = p.Marks || outcome == convert.Marked
			if p.Changed++; p.Before == nil || objects.Name(stored) < objects.Name(p.Before) {
				p.Before, p.After = stored, converted
			}
		}
		mu.Unlock()
		if err != nil {
			return context.Cause(ctx)
		}
		return s.judge(ctx, judge, converted)
	})
	for _, text := range slices.Sorted(maps.Keys(refusing)) {
		group, kind := refusing[text], c.Live.Spec.Names.Kind
		p.Findings = append(p.Findings, convert.RefusalOf(objectOf(c.Live), kind+" "+prose.SomeOf(group.first, group.count), group.err))
	}
	// Its notes would compare the new schema with the interim one, which nobody has written.
	harms := slices.DeleteFunc(judge.Findings(), func(f finding.Finding) bool { return f.Severity == finding.Note })
	p.Findings = slices.Concat(p.Findings, Terminating(c.Live), c.Misspelt(), harms).Sorted()
	return p, err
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

package migrate

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

const sampleSize = 10

// Scan returns the verdict on applying next over live, judged by the stored
// objects. It makes no request for a change that can harm none. For a CRD that
// the cluster lacks, live is nil.
func Scan(ctx context.Context, c *kube.Client, live, next *versions.CRD) (finding.List, error) {
	return Scanner{Client: c}.Scan(ctx, live, next)
}

// Scanner judges the change of a CRD in a run that may also change some of its objects.
type Scanner struct {
	Client *kube.Client
	// Outcome, if set, returns a stored object as the run leaves it, or nil if the run deletes it.
	Outcome func(stored *unstructured.Unstructured) *unstructured.Unstructured
	// Converts means that the run finishes any conversion by rules that the CRD is in.
	Converts bool

	// readOnly leaves out the dry runs of rewriting objects, which need the right to write them.
	readOnly bool
}

// Scan is the function of that name.
func (s Scanner) Scan(ctx context.Context, live, next *versions.CRD) (finding.List, error) {
	return s.scan(ctx, live, next, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
}

// Prepare is Scan for the moment before next is applied. It also rewrites the
// objects that may not store a default which next changes, so that they keep their values.
func (s Scanner) Prepare(ctx context.Context, live, next *versions.CRD) (finding.List, error) {
	return s.scan(ctx, live, next, metav1.PatchOptions{})
}

func (s Scanner) judge(ctx context.Context, judge *check.Judge, stored *unstructured.Unstructured) error {
	if s.Outcome != nil {
		if stored = s.Outcome(stored); stored == nil {
			return nil
		}
	}
	return judge.Add(ctx, stored)
}

func (s Scanner) scan(ctx context.Context, live, next *versions.CRD, rewrites metav1.PatchOptions) (finding.List, error) {
	c := s.Client
	if live == nil {
		return check.Uncarried(nil, next), nil
	}
	if found := Terminating(live); len(found) > 0 {
		return found, nil
	}
	live = fence.Without(live)
	var unfinished finding.List
	if !s.Converts && versions.ConvertingFrom(next) == "" {
		late, err := oldFormWritten(ctx, c, live, endedForms(live, next))
		if err != nil {
			return nil, err
		}
		unfinished = slices.Concat(Unfinished(live), notUndone(live, next), late)
	}
	judge, keeper, atOnce := check.NewJudge(live, next), newKeeper(c, live, next, rewrites), runtime.GOMAXPROCS(0)
	if keeper.readOnly = s.readOnly; !keeper.defaults.Empty() {
		atOnce = workers
	}
	var unread finding.List
	for _, version := range judge.Versions() {
		err := objects.Each(ctx, objects.All(ctx, c, live, version), atOnce, func(ctx context.Context, object *unstructured.Unstructured) error {
			if err := s.judge(ctx, judge, object); err != nil {
				return err
			}
			return keeper.add(ctx, object)
		})
		if err != nil && versions.HasWebhook(live) {
			if _, probed := objects.Probe(ctx, c, live, version); isConversion(probed) {
				// An upgrade may be the cure for a broken webhook, so this one can be waived.
				unread = append(unread, check.ObjectsUnreadable.On(objectOf(live), "the objects cannot be checked: %v", probed).
					Discreetly("the objects cannot be checked: conversion fails").
					WithFix("Bring the conversion webhook back and run again.").Or("If this release fixes it, install it with %s first.", remedy.SkipCRDs))
				continue
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if len(unread) > 0 {
		// The notes would say that no object is harmed.
		return slices.Concat(judge.Findings().Blocking(), keeper.findings(), unread, unfinished), nil
	}
	return slices.Concat(judge.Findings(), keeper.findings(), unfinished).Sorted(), nil
}

// Terminating returns the finding for a CRD that is being deleted, if it is.
func Terminating(crd *versions.CRD) finding.List {
	if !versions.IsTerminating(crd) {
		return nil
	}
	return finding.List{CRDTerminating.On(objectOf(crd), "the CRD is being deleted").
		WithFix("Wait until it is gone. To see what it waits for: %s", remedy.Davit("crd", "delete", crd.Name))}
}

// Sample asks the server whether it would let a few objects be rewritten
// through a served version. It writes nothing.
func Sample(ctx context.Context, c *kube.Client, crd *versions.CRD, version string) (finding.List, error) {
	sample, err := objects.First(ctx, c, crd, sampleSize)
	if err != nil {
		return nil, err
	}
	w := writer{client: c, crd: crd, version: version, options: metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}}
	var found finding.List
	for i := range sample {
		_, err := w.rewrite(ctx, &sample[i])
		if _, refused := errors.AsType[*apierrors.StatusError](err); refused {
			found = append(found, RewriteDenied.On(objectOf(crd), "%s cannot be rewritten: %v", w.describe(&sample[i]), err).
				Discreetly("an object cannot be rewritten").
				WithFix("Correct the object, or whatever denies the write, and run again."))
		} else if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// probe returns a finding if the CRD's webhook does not convert to every served version.
func probe(ctx context.Context, c *kube.Client, crd *versions.CRD) (finding.List, error) {
	if !versions.HasWebhook(crd) {
		return nil, nil
	}
	_, err := objects.Probe(ctx, c, crd, versions.Served(crd)...)
	if isConversion(err) {
		return finding.List{ConversionFailing.On(objectOf(crd), "%v", err).Discreetly("conversion fails").
			WithFix("Bring the conversion webhook back and run again.")}, nil
	}
	return nil, err
}

func isConversion(err error) bool {
	_, ok := errors.AsType[*objects.ConversionError](err)
	return ok
}

func objectOf(crd *versions.CRD) string { return release.CRDRef(crd.Name).String() }

func list(names []string) string { return strings.Join(names, ", ") }

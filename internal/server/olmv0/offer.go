package olmv0

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// offer is a resolution made ready to install: its CSVs, and what they would do to the cluster.
type offer struct {
	// The lists are in step, with the Subscription's own bundle last.
	choices []model.Choice
	csvs    []*csv
	shipped [][]*unstructured.Unstructured

	preview
}

// preview is the engine's view of an offer.
type preview struct {
	steps    []*v1alpha1.Step
	summary  string
	findings finding.List
	// exclusion is why the Subscription's own CSV would not be installed, whatever the engine says.
	exclusion *model.State
}

// unpackAll returns nil while a bundle is still being read. The pass is then repeated when it has been.
func (p *subscriptionPass) unpackAll(ctx context.Context, choices []choice) (*offer, error) {
	all := make([]*controller.Unpacking, len(choices))
	for i, c := range choices {
		all[i] = p.Unpack(c.from.Catalog, c.Bundle)
	}
	if !controller.Briskly(func() { p.subscriptions.Add(p.sub.Namespace, p.sub.Name) }, all...) {
		return nil, nil
	}
	o := &offer{}
	for i, unpacking := range all {
		unpacked, err := unpacking.Wait(ctx)
		if err != nil {
			return nil, err
		}
		c := choices[i]
		picked := model.Choice{CSV: unpacked.Bundle.Name, Package: c.Bundle.Package, Channel: c.Channel, Catalog: c.from.id(), Digest: unpacked.Digest, DependsOn: c.DependsOn}
		if picked.CSV != c.Bundle.Name {
			return nil, fmt.Errorf("catalog %s lists %s, and the bundle's CSV is named %s. Ask the publisher to fix that", c.from.id(), c.Bundle.Name, picked.CSV)
		}
		o.choices, o.shipped = append(o.choices, picked), append(o.shipped, unpacked.Bundle.Objects)
		o.csvs = append(o.csvs, p.csvFrom(unpacked.Bundle, picked, c))
	}
	return o, nil
}

// csvFrom returns a bundle's CSV with all the metadata that it is to have, so that one write makes it.
func (p *subscriptionPass) csvFrom(b *bundle.Bundle, picked model.Choice, c choice) *csv {
	made := &csv{Spec: *b.CSV.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: c.ID.Namespace, Name: b.Name, Labels: merged(b.CSV.Labels), Annotations: merged(b.CSV.Annotations),
	}}
	// A publisher waives nothing on a user's behalf.
	delete(made.Annotations, olm.AllowAnnotation)
	delete(made.Labels, v1alpha1.CopiedLabelKey)
	made.Annotations[model.ChoiceAnnotation] = model.JSON(picked)
	made.Annotations[model.PropertiesAnnotation] = model.JSON(model.PropertyList{Properties: c.Bundle.Properties})
	made.Spec.Version.Version, made.Spec.Replaces = c.Bundle.Version, ""
	if c.ID == p.id && p.newest != nil {
		made.Spec.Replaces = p.newest.Name
	}
	return enrolled(made, c.ID, p.scope)
}

// look previews an offer. Scanning a CRD's objects is dear, so the answer stands until something
// has changed that it depends on, or its pause is over.
func (p *subscriptionPass) look(ctx context.Context, o *offer) error {
	key := model.JSON([]any{o.choices, p.sub.UID, p.sub.Generation, p.sub.Annotations, p.scope.Group.UID, p.scope.Group.Generation, p.scope.Targets,
		p.plan != nil && p.plan.Spec.Approved, p.departures.Load()})
	last, _ := p.previews.Load(client.ObjectKeyFromObject(p.sub))
	known, _ := last.(remembered)
	if known.key == key && time.Now().Before(known.until) {
		o.preview, p.again = known.preview, known.until
		return nil
	}
	if err := p.preview(ctx, o); err != nil {
		return err
	}
	if known.key != key {
		known.looks = 0
	}
	known = remembered{o.preview, key, time.Now().Add(controller.Pause(known.looks + 3)), known.looks + 1}
	p.previews.Store(client.ObjectKeyFromObject(p.sub), known)
	p.again = known.until
	return nil
}

type remembered struct {
	preview
	key   string
	until time.Time
	looks int
}

func (p *subscriptionPass) preview(ctx context.Context, o *offer) error {
	var (
		operators []*model.Operator
		releases  []*release.Release
		// The install itself asks the server. Before that it matters only to an approver, or to an operator that is running.
		request = engine.Request{Options: plan.Options{NoDryRuns: p.newest == nil && p.sub.GetInstallPlanApproval() == v1alpha1.ApprovalAutomatic}}
	)
	for i, c := range o.csvs {
		snapshot, own := p.snapshot.With(c), i == len(o.csvs)-1
		o.steps = append(o.steps, stepFor(o.choices[i], v1alpha1.SchemeGroupVersion.WithKind(kindCSV), c.Name, v1alpha1.StepStatusNotPresent))
		if trouble := cmp.Or(snapshot.Exclusion(c), model.Malformed(c)); trouble != nil {
			if own {
				o.exclusion = trouble
			}
			continue
		}
		next := p.newOperator(snapshot, c, p.sub, nil)
		if !own {
			next.Subscription = nil
		}
		rel, found, err := p.render(ctx, next, model.Inputs{Shipped: o.shipped[i]})
		if err != nil {
			return err
		}
		operators, releases, request.Findings = append(operators, next), append(releases, rel), append(request.Findings, found...)
	}
	if len(operators) == 0 {
		return nil
	}
	change, err := p.reconciler.plan(ctx, request, operators, releases...)
	if err != nil {
		return err
	}
	o.findings, o.summary = change.Findings, summarize(change)
	for i, next := range operators {
		o.steps = append(o.steps, stepsOf(*next.Choice, change.Plans[i], change.Findings)...)
	}
	o.steps = v1alpha1.OrderSteps(o.steps)
	return nil
}

func stepFor(from model.Choice, gvk schema.GroupVersionKind, name string, status v1alpha1.StepStatus) *v1alpha1.Step {
	return &v1alpha1.Step{Resolving: from.CSV, Status: status, Resource: v1alpha1.StepResource{
		CatalogSource: from.Catalog.Name, CatalogSourceNamespace: from.Catalog.Namespace,
		Group: gvk.Group, Version: gvk.Version, Kind: gvk.Kind, Name: name, Manifest: model.JSON(map[string]string{"digest": from.Digest}),
	}}
}

// stepsOf lists the objects that OLM would make steps of: not the workloads, nor what the group adds.
func stepsOf(from model.Choice, p *plan.Plan, found finding.List) []*v1alpha1.Step {
	var steps []*v1alpha1.Step
	for _, object := range p.Release.Components[0].Objects {
		ref, gvk := release.RefOf(object.Manifest), object.Manifest.GroupVersionKind()
		if ref.IsWorkload() || object.Late || object.Privileged && !ref.IsCRD() {
			continue
		}
		about := func(code finding.Code) bool {
			return slices.ContainsFunc(found, func(f finding.Finding) bool { return f.Code == code && f.Object == ref.String() && !f.Waived })
		}
		status := v1alpha1.StepStatusNotPresent
		switch {
		case about(bundle.KindUnsupported):
			status = v1alpha1.StepStatusUnsupportedResource
		case about(plan.OptionalKindSkipped):
			status = v1alpha1.StepStatusNotCreated
		case p.Live[ref] != nil:
			status = v1alpha1.StepStatusPresent
		}
		if gvk.Kind == "Secret" {
			gvk.Kind = "BundleSecret"
		}
		steps = append(steps, stepFor(from, gvk, ref.Name, status))
	}
	return steps
}

// summarize is what an approver reads: the findings, and each change with the fields that it touches.
func summarize(change *engine.Change) string {
	const fieldsShown, linesShown = 4, 200
	var lines []string
	for _, f := range change.Findings {
		lines = append(lines, string(f.Severity)+" "+controller.Describe(finding.List{f}))
	}
	for _, p := range change.Plans {
		if p.From == "" {
			lines = append(lines, fmt.Sprintf("Install %s %s:", p.Package, p.To))
		} else {
			lines = append(lines, fmt.Sprintf("Upgrade %s from %s to %s:", p.Package, p.From, p.To))
		}
		for _, c := range p.Changes {
			var paths []string
			for _, difference := range c.Diff {
				if !strings.HasPrefix(difference.Path, "metadata.") {
					paths = append(paths, difference.Path)
				}
			}
			details := slices.DeleteFunc(append([]string{prose.Some(paths, fieldsShown)}, c.Costs...), func(detail string) bool { return detail == "" })
			lines = append(lines, strings.TrimSuffix(fmt.Sprintf("  %s %s: %s", c.Action, c.Ref, strings.Join(details, "; ")), ": "))
		}
	}
	if len(lines) > linesShown {
		lines = append(lines[:linesShown], fmt.Sprintf("and %d more lines", len(lines)-linesShown))
	}
	return strings.Join(lines, "\n")
}

package olmv0

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// withdrawStranded deletes a CSV that was held back until its bundle could no longer
// be had, and its plan, so that the Subscription resolves and is approved afresh.
func (p *subscriptionPass) withdrawStranded(ctx context.Context) (withdrawn bool, err error) {
	c := p.newest
	if c == nil || p.source == nil || p.source.Content == nil || !onlyWaited(c) || model.RevisionOf(p.records[p.id], c) != nil {
		return false, nil
	}
	why := p.lossOf(ctx, c)
	if why == "" {
		return false, nil
	}
	if used, err := p.hasObjects(ctx, c); used || err != nil {
		return false, err
	}
	// The plan goes first: a complete one with no CSV would read as a person's uninstall.
	if csvIn(p.plan, p.sub) == c.Name {
		if err := p.delete(ctx, p.plan); err != nil {
			return false, err
		}
		p.plan = nil
	}
	if err := p.client.Delete(ctx, c, client.Preconditions{UID: &c.UID, ResourceVersion: &c.ResourceVersion}); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	p.event(p.sub, corev1.EventTypeWarning, "InstallPlanWithdrawn", fmt.Sprintf("%s was never installed, and is withdrawn: %s", c.Name, why))
	return true, nil
}

// onlyWaited is true of a CSV that has been looked at, and has never got as far as being installed.
func onlyWaited(c *csv) bool {
	return len(c.Status.Conditions) > 0 && !slices.ContainsFunc(c.Status.Conditions, func(was v1alpha1.ClusterServiceVersionCondition) bool {
		return was.Phase != v1alpha1.CSVPhasePending && was.Phase != v1alpha1.CSVPhaseFailed
	})
}

// lossOf says why a CSV's bundle can no longer be had. It is empty if it can, or if that is not known.
func (p *subscriptionPass) lossOf(ctx context.Context, c *csv) string {
	picked := model.ChoiceOf(c, nil)
	if picked == nil {
		return ""
	}
	from := find(p.sources, picked.Catalog)
	if from == nil {
		return fmt.Sprintf("catalog %s is gone", picked.Catalog)
	}
	offered, err := from.Package(ctx, picked.Package)
	if errors.Is(err, catalog.ErrNoPackage) {
		return fmt.Sprintf("catalog %s no longer has its package", picked.Catalog)
	}
	if err != nil {
		return ""
	}
	entry := offered.Bundle(picked.CSV)
	if entry == nil {
		return fmt.Sprintf("catalog %s no longer has it", picked.Catalog)
	}
	// A digest may cost a pull, so it is compared only once the install has found fault.
	if model.StateOf(c).Code != BundleUnknown {
		return ""
	}
	now, err := p.unpackAll(ctx, []choice{{resolve.Step{ID: p.id, Bundle: entry}, from}})
	if p.lagging = true; err != nil || now == nil || now.choices[0].Digest == picked.Digest {
		return ""
	}
	return fmt.Sprintf("its bundle has changed in catalog %s since it was approved", picked.Catalog)
}

// hasObjects asks the server, since deleting a CSV that runs would uninstall it. Its
// Deployments speak for one whose record and status were lost, as in a restored cluster.
func (p *subscriptionPass) hasObjects(ctx context.Context, c *csv) (bool, error) {
	current, err := p.Engine.Record(ctx, p.id)
	if err != nil && !errors.Is(err, engine.ErrNotInstalled) {
		return false, err
	}
	owned, err := p.Kube.Metadata.Resource(deploymentKind.Resource).Namespace(c.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: labels.Set(bundle.OwnerLabels(kindCSV, c.Namespace, c.Name)).String(),
	})
	if err != nil {
		return false, fmt.Errorf("list the Deployments of %s: %w", c.Name, err)
	}
	return model.RevisionOf(current, c) != nil || len(owned.Items) > 0, nil
}

package istio

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/values"
)

// Install translates a Setup into the change that makes the cluster match it.
func (in *Installer) Install(ctx context.Context, s *Setup) (*Change, error) {
	m, target := in.Mesh, s.Config.Target()
	var (
		components []render.Component
		labelled   []labelledObject
		network    networkPlugins
	)
	group, inGroup := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		components, err = s.Render(inGroup)
		return err
	})
	group.Go(func() error {
		network = m.readNetworkPlugins(inGroup)
		return nil
	})
	// Once an install is complete, its record knows all that it has.
	if own, exists := m.install(identity{Target: target}.id()); !exists || own.record.Working() == nil {
		group.Go(func() (err error) {
			labelled, err = m.list(inGroup, prunedKinds(), managedLabel+"="+managedValue+","+revisionLabel+"="+target.Revision)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	rel, err := s.release(components)
	if err != nil {
		return nil, err
	}
	change := &Change{Release: rel, Findings: slices.Clone(s.Findings), Adopt: madeByIstioctl}
	if err := cmp.Or(s.helm.record(change), m.addDefaultTag(ctx, s, change)); err != nil {
		return nil, err
	}
	for _, object := range labelled {
		if len(object.ownerInstalls()) == 0 && object.isPartOf(target) && object.owner() == target.Name && object.Labels[notPrunedLabel] != "true" {
			change.Leftovers = append(change.Leftovers, object.ref)
		}
	}
	overlaps, err := m.overlaps(rel)
	if err != nil {
		return nil, err
	}
	pruned, dropped, err := m.checkDropped(ctx, target, change)
	forgotten := m.checkInputs(s.request, target, change, pruned)
	versions := checkVersions(m.cluster.Version, m.runningSource(target).Version, rel.Version)
	change.Findings = slices.Concat(change.Findings, overlaps, dropped, forgotten, network.check(rel), versions)
	return change, err
}

func (s *Setup) release(components []render.Component) (*release.Release, error) {
	target := s.Config.Target()
	rel, err := identity{Target: target}.release(s.Charts)
	if err != nil {
		return nil, err
	}
	if err := recordGiven(rel, s.request.Given()); err != nil {
		return nil, err
	}
	namespace := release.Namespace{Name: target.Namespace}
	if network := s.Config.Text(values.Keys("values", "global", "network")); network != "" {
		namespace.Labels = map[string]string{networkLabel: network}
	}
	rel.Namespaces = []release.Namespace{namespace}
	for _, rendered := range components {
		component := release.Component{Name: rendered.Name}
		if rendered.After != "" {
			component.DependsOn = []string{rendered.After}
		}
		// A revision's own objects and a gateway answer to one control plane. CRDs and node agents serve them all.
		exclusive := rendered.Name == render.Pilot || render.IsGateway(rendered.Name)
		for _, object := range rendered.Objects {
			addLabels(object, ownerLabels(target, rendered.Name, s.Charts.Version))
			component.Objects = append(component.Objects, release.Object{Manifest: object, Exclusive: exclusive || object.GetName() == defaultValidator})
		}
		rel.Components = append(rel.Components, component)
	}
	return rel, nil
}

func ownerLabels(target iop.Target, component, version string) map[string]string {
	labels := map[string]string{
		managedLabel:        managedValue,
		versionLabel:        version,
		componentLabel:      component,
		revisionLabel:       target.Revision,
		ownerNamespaceLabel: target.Namespace,
	}
	if target.Name != "" {
		labels[ownerLabel] = target.Name
	}
	return labels
}

// addLabels leaves the other labels as they are even if one is not a string,
// so that the engine can report it.
func addLabels(object *unstructured.Unstructured, labels map[string]string) {
	metadata, _ := object.Object["metadata"].(map[string]any)
	if metadata == nil {
		return
	}
	all := map[string]any{}
	existing, _ := metadata["labels"].(map[string]any)
	maps.Copy(all, existing)
	for key, value := range labels {
		all[key] = value
	}
	metadata["labels"] = all
}

// madeByIstioctl knows what istioctl's install and tag commands leave.
func madeByIstioctl(live *unstructured.Unstructured) bool {
	labels := live.GetLabels()
	return labels[managedLabel] == managedValue || labels[tagLabel] != "" && release.HelmReleaseOf(live).Name == ""
}

func componentOf(rel *release.Release, name string) *release.Component {
	return &rel.Components[slices.IndexFunc(rel.Components, func(c release.Component) bool { return c.Name == name })]
}

func hasObject(rel *release.Release, ref release.Ref) bool {
	return slices.ContainsFunc(rel.Components, func(c release.Component) bool {
		return slices.ContainsFunc(c.Objects, func(o release.Object) bool { return release.RefOf(o.Manifest) == ref })
	})
}

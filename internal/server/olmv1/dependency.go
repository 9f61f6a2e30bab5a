package olmv1

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

const (
	// requiredByAnnotation names the extension that this one was made for.
	requiredByAnnotation = "davit.dev/required-by"
	// pinnedAnnotation is the version that a dependency is pinned to until its dependent is
	// on record. From then on the resolver keeps it within what that needs.
	pinnedAnnotation = "davit.dev/pinned-for-install"
)

// provide gives each new dependency a ClusterExtension of its own, and reports whether the last step can begin.
func (p *pass) provide(ctx context.Context, s *selection, steps []resolve.Step, watch string) (ready bool, err error) {
	own, circular := steps[len(steps)-1], false
	for _, step := range steps[:len(steps)-1] {
		circular = circular || slices.Contains(step.DependsOn, p.id)
		if len(p.extensionsFor(step.ID)) > 0 {
			continue
		}
		from := s.readable[step.Catalog]
		e := p.extensionFor(step, from.Name())
		if e.Spec.Config, err = p.configFor(ctx, step, from, watch); errors.Is(err, errUnpacking) {
			p.awaited = "Unpacking " + step.Bundle.Name
			return false, nil
		}
		if err == nil {
			err = p.client.Create(ctx, e)
		}
		if err != nil {
			return false, fmt.Errorf("create a ClusterExtension for the dependency %s: %w", step.ID.Name, err)
		}
	}
	if circular || p.latest != nil && p.latest.Info.Origin.Bundle == own.Bundle.Name {
		return true, nil
	}
	var awaited []string
	for _, id := range own.DependsOn {
		if r := p.records[id]; r == nil || r.Working() == nil && !slices.Contains(r.Latest().Info.DependsOn, p.id) {
			awaited = append(awaited, p.describeWait(id))
		}
	}
	p.awaited = strings.Join(awaited, "\n")
	return len(awaited) == 0, nil
}

// configFor has a dependency watch what its dependent does, if it can, as on the command line.
func (p *pass) configFor(ctx context.Context, step resolve.Step, from *catalogs.Catalog, watch string) (none *api.Config, err error) {
	if watch == "" {
		return none, nil
	}
	unpacked, err := p.unpack(ctx, from, step.Bundle)
	if err != nil {
		return none, err
	}
	mode := v1alpha1.InstallModeTypeSingleNamespace
	if watch == step.ID.Namespace {
		mode = v1alpha1.InstallModeTypeOwnNamespace
	}
	if !unpacked.Bundle.Supports(mode) {
		return none, nil
	}
	inline, err := json.Marshal(model.Settings{WatchNamespace: watch})
	return &api.Config{ConfigType: api.ConfigInline, Inline: &runtime.RawExtension{Raw: inline}}, err
}

func (p *pass) describeWait(id release.ID) string {
	wait := "Waiting for the dependency " + id.String()
	for _, e := range p.extensionsFor(id) {
		if c := meta.FindStatusCondition(e.Status.Conditions, api.TypeProgressing); c != nil && c.Reason != api.ReasonRollingOut && c.Reason != api.ReasonSucceeded {
			return fmt.Sprintf("%s, whose ClusterExtension %s says: %s", wait, e.Name, c.Message)
		}
	}
	return wait
}

func (p *pass) extensionFor(step resolve.Step, catalog string) *extension {
	version := step.Bundle.Version.String()
	filter := &api.CatalogFilter{
		PackageName: step.ID.Name, Version: version,
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{api.LabelName: api.LabelValue(catalog)}},
	}
	if len(validation.IsDNS1123Subdomain(step.Channel)) == 0 {
		filter.Channels = []string{step.Channel}
	}
	name := step.ID.Name
	if slices.ContainsFunc(p.extensions, func(e *extension) bool { return e.Name == name }) {
		name += "." + step.ID.Namespace
	}
	return &extension{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{requiredByAnnotation: p.ext.Name, pinnedAnnotation: version}},
		Spec: api.ExtensionSpec{
			Namespace: step.ID.Namespace, ServiceAccount: p.ext.Spec.ServiceAccount,
			Source: api.ExtensionSource{SourceType: api.SourceCatalog, Catalog: filter},
		},
	}
}

// tidy finishes what an earlier pass began.
func (p *pass) tidy(ctx context.Context) error {
	if p.latest == nil || p.latest.Status != record.Deployed || !manages(p.ext, p.latest.Info) {
		return nil
	}
	if err := p.retireCSVs(ctx); err != nil {
		return err
	}
	pin, dependent := p.ext.Annotations[pinnedAnnotation], p.ext.Annotations[requiredByAnnotation]
	needed := slices.ContainsFunc(p.others(), func(other release.Info) bool { return slices.Contains(other.DependsOn, p.id) })
	if pin == "" || !needed && slices.ContainsFunc(p.extensions, func(e *extension) bool { return e.Name == dependent && unsettled(e) }) {
		return nil
	}
	// The event of this write brings the pass that reports.
	p.silent = true
	return p.edit(ctx, p.ext, func(e *extension) {
		if delete(e.Annotations, pinnedAnnotation); e.Spec.Source.Catalog.Version == pin {
			e.Spec.Source.Catalog.Version = ""
		}
	})
}

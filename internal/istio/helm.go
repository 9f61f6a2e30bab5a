package istio

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/chart"
	"github.com/davit-k8s/davit/internal/source/helmrecord"
	"github.com/davit-k8s/davit/internal/source/values"
)

// helmKey stores a fromHelm in Generated. A property of that type tells that there is one, without a request.
const helmKey = "davit.istio.helm"

// fromHelm is what an install has from the Helm releases that it took over. It is stored.
type fromHelm struct {
	Releases []release.ID `json:"releases"`
	// Spec is their values, as an IstioOperator has them.
	Spec *values.Tree `json:"spec"`
	// live is those of them that Helm still has.
	live []*chart.HelmRelease
}

// Inherit returns the Setup with the values of the Helm releases whose objects it takes over, now or in an
// earlier run, beneath the user's. Without adopt it only blocks a request that would drop them.
func (in *Installer) Inherit(ctx context.Context, s *Setup, adopt bool) (*Setup, error) {
	helm, err := in.Mesh.recordedFromHelm(ctx, s.Config.Target())
	if err != nil {
		return nil, err
	}
	if !adopt {
		if lacking := s.request.Lacks(helm.Spec.Map()); len(lacking) > 0 {
			s.Findings = append(s.Findings, source.InputsDropped.On(identity{Target: s.Config.Target()}.id().String(),
				"this command leaves out values that were taken over from Helm: %s", prose.Some(lacking, 5)).
				WithFix("Keep them with %s, or set them yourself. To drop them, pass %s.", remedy.Adopt, source.InputsDropped.Allow("")))
		}
		return s, nil
	}
	if helm.live, err = in.Mesh.helmReleasesIn(ctx, s, helm.Releases); err != nil {
		return nil, err
	}
	var found finding.List
	for _, rel := range helm.live {
		spec, _ := iop.FromHelm(rel.Chart, rel.Layer().Values)
		helm.Spec.Add(values.Layer{Values: spec})
		if id := (release.ID{Namespace: rel.Namespace, Name: rel.Name}); !slices.Contains(helm.Releases, id) {
			helm.Releases = append(helm.Releases, id)
		}
		found = append(found, rel.Findings()...)
	}
	if len(helm.Releases) == 0 {
		return s, nil
	}
	request, err := s.request.Over(helm.Spec.Map())
	if err != nil {
		return nil, err
	}
	inherited := *s
	if inherited.Config, inherited.Findings, err = request.Merge(s.Charts.FS, in.detected()); err != nil {
		return nil, err
	}
	for i, f := range inherited.Findings {
		// Helm has run with this value, and the user cannot correct it where it is.
		if f.Code == iop.Invalid && !slices.ContainsFunc(s.Findings, func(own finding.Finding) bool { return own.Code == f.Code && own.Object == f.Object }) {
			inherited.Findings[i] = f.As(finding.Warning).WithFix("It is from Helm's release, and is passed to the charts as it is.")
		}
	}
	inherited.Findings, inherited.helm = append(inherited.Findings, found...), helm
	return &inherited, nil
}

// recordedFromHelm returns what an installation has from Helm. A new revision follows the newest one beside it.
func (m *Mesh) recordedFromHelm(ctx context.Context, target iop.Target) (fromHelm, error) {
	helm := fromHelm{Spec: values.New()}
	in, exists := m.ownOrNewest(identity{Target: target}.id(), func(other install) bool {
		return other.Tag == "" && other.Namespace == target.Namespace && other.Name == target.Name
	})
	if !exists {
		return helm, nil
	}
	baseline := plan.Baseline(in.record)
	if !slices.ContainsFunc(baseline.Info.Properties, func(p release.Property) bool { return p.Type == helmKey }) {
		return helm, nil
	}
	rel, err := m.engine.Release(ctx, in.record.Install, baseline)
	if err == nil {
		err = json.Unmarshal([]byte(rel.Generated[helmKey]), &helm)
	}
	if err != nil {
		return helm, fmt.Errorf("read the values that %s took over from Helm: %w", in.record.Install, err)
	}
	return helm, nil
}

// helmReleasesIn returns the releases of Istio's charts that a Setup replaces, with istiod's last so that its values win.
// One with a workload that the Setup lacks is another revision or gateway, and is not among them.
func (m *Mesh) helmReleasesIn(ctx context.Context, s *Setup, earlier []release.ID) ([]*chart.HelmRelease, error) {
	components, _, err := s.renderer.Components(ctx, s.Config)
	if err != nil {
		// Invalid values are the likely cause, and the caller reports those first.
		return nil, ctx.Err()
	}
	var refs []release.Ref
	for _, component := range components {
		for _, object := range component.Objects {
			refs = append(refs, release.RefOf(object))
		}
	}
	ids, err := m.helmOwners(ctx, refs, s.Config.Namespace())
	if err != nil {
		return nil, err
	}
	ids = slices.SortedFunc(slices.Values(append(ids, earlier...)), func(a, b release.ID) int { return cmp.Compare(a.String(), b.String()) })
	var others, control []*chart.HelmRelease
	for _, id := range slices.Compact(ids) {
		rel, err := helmrecord.Find(ctx, m.client, id)
		switch {
		case err != nil:
			return nil, err
		case rel == nil || !isReplaced(rel, refs):
		case rel.Chart == "istiod":
			control = append(control, rel)
		default:
			others = append(others, rel)
		}
	}
	return append(others, control...), nil
}

func isReplaced(rel *chart.HelmRelease, rendered []release.Ref) bool {
	var had release.Component
	rel.Bequeath(&had)
	_, isIstios := iop.FromHelm(rel.Chart, nil)
	return isIstios && !slices.ContainsFunc(had.Superseded, func(object *unstructured.Unstructured) bool {
		ref := release.RefOf(object)
		return ref.IsWorkload() && !slices.Contains(rendered, ref)
	})
}

// helmOwners returns the Helm releases that some objects are annotated with.
func (m *Mesh) helmOwners(ctx context.Context, refs []release.Ref, namespace string) ([]release.ID, error) {
	var ids []release.ID
	var lock sync.Mutex
	err := kube.Each(ctx, refs, func(ctx context.Context, ref release.Ref) error {
		api, served := m.cluster.Find(ref.GroupKind())
		if !served {
			return nil
		}
		if ref.Namespace = cmp.Or(ref.Namespace, namespace); !api.Namespaced {
			ref.Namespace = ""
		}
		live, err := m.client.Metadata.Resource(api.Resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", ref, err)
		}
		lock.Lock()
		defer lock.Unlock()
		if id := release.HelmReleaseOf(live); id.Name != "" {
			ids = append(ids, id)
		}
		return nil
	})
	return ids, err
}

// record puts what is from Helm in a change's Release, and has the change retire Helm's releases.
func (h fromHelm) record(change *Change) error {
	if len(h.Releases) == 0 {
		return nil
	}
	data, err := json.Marshal(h)
	rel := change.Release
	rel.Generated = map[string]string{helmKey: string(data)}
	rel.Properties = append(rel.Properties, release.Property{Type: helmKey, Value: json.RawMessage("true")})
	for _, live := range h.live {
		live.Bequeath(&rel.Components[0])
		change.Adopted = append(change.Adopted, release.ID{Namespace: live.Namespace, Name: live.Name})
	}
	return err
}

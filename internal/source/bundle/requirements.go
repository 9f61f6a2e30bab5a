package bundle

import (
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/remedy"
)

// checkRequirements covers what the resolver does not: it is the resolver that
// finds required packages, CRDs and APIServices.
func (r *renderer) checkRequirements() {
	spec := r.bundle.CSV.Spec
	if strategy := spec.InstallStrategy.StrategyName; strategy != v1alpha1.InstallStrategyNameDeployment {
		r.invalid("its install strategy is %q, and the only one defined is %q", strategy, v1alpha1.InstallStrategyNameDeployment)
	}
	for _, owned := range spec.CustomResourceDefinitions.Owned {
		r.checkOwned(owned)
	}
	cluster := r.options.Cluster
	if cluster == nil {
		return
	}
	for _, f := range NeedsNewerKubernetes(r.bundle.Name, spec.MinKubeVersion, cluster.Version) {
		r.report(f)
	}
	for _, api := range spec.NativeAPIs {
		if kind := schema.GroupVersionKind(api); !cluster.Serves(kind) {
			missing := NativeAPIMissing.On(r.bundle.Name, "it needs %s of %s, which the cluster does not serve", kind.Kind, kind.GroupVersion()).
				WithFix("Use a cluster that has this API.").Or("Or go without it by %s.", remedy.NoDeps)
			if r.options.NoDeps {
				missing = missing.As(finding.Warning).WithFix("The operator may not work without it.")
			}
			r.report(missing)
		}
	}
}

func (r *renderer) checkOwned(owned v1alpha1.CRDDescription) {
	_, group, _ := strings.Cut(owned.Name, ".")
	crd, cluster := r.bundle.crd(owned.Name), r.options.Cluster
	switch {
	case crd != nil && !slices.Contains(crdVersions(crd), owned.Version):
		// The CRD is what runs. The CSV's list only describes it.
		r.report(CRDMissing.On(r.bundle.Name, "it owns version %s of CRD %s, which the CRD that it ships lacks", owned.Version, owned.Name).As(finding.Warning))
	case crd == nil && (cluster == nil || !cluster.Serves(schema.GroupVersionKind{Group: group, Version: owned.Version, Kind: owned.Kind})):
		r.report(CRDMissing.On(r.bundle.Name, "it owns CRD %s but does not ship it", owned.Name).
			WithFix("Apply the CRD first, or choose another version."))
	}
}

// NeedsNewerKubernetes returns the finding for a minKubeVersion that is above the server's, if it is.
func NeedsNewerKubernetes(bundle, minimum, server string) finding.List {
	// A generic version has no suffix, so v1.34.0-gke.100 is not older than 1.34.0.
	needed, neededErr := version.ParseGeneric(minimum)
	running, runningErr := version.ParseGeneric(server)
	if neededErr != nil || runningErr != nil || !running.LessThan(needed) {
		return nil
	}
	return finding.List{KubernetesTooOld.On(bundle, "it needs Kubernetes %s, and the cluster runs %s", needed, running).
		WithFix("Upgrade the cluster.").Or("Or choose an older version with %s.", remedy.Version).Or("Or try it all the same with %s.", KubernetesTooOld.Allow(""))}
}

package olmv0

import (
	"cmp"
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// The API server keeps a scoped account within its rights in all that the
// account writes. This file does the same for what the controller writes in its place.

func isPrivileged(releases []*release.Release, ref release.Ref) bool {
	return slices.ContainsFunc(releases, func(rel *release.Release) bool {
		return slices.ContainsFunc(rel.Components[0].Objects, func(o release.Object) bool { return o.Privileged && release.RefOf(o.Manifest) == ref })
	})
}

// mayAdopt follows OLM, which overwrites what is in its way. For a tenant, only the account may.
func mayAdopt(live *unstructured.Unstructured, account *release.ID, releases ...*release.Release) bool {
	return model.MayOverwrite(live, releases...) && (account == nil || !isPrivileged(releases, release.RefOf(live)))
}

// overreach finds the rights that an operator would get in its targets and that the account lacks
// there, and the CRDs whose aggregated roles would open an API that is not the operator's.
func (rc *reconciler) overreach(ctx context.Context, o *model.Operator, rel *release.Release) (finding.List, error) {
	id := o.Scope.Account()
	if id == nil {
		return nil, nil
	}
	as, err := rc.Kube.As(*id)
	if err != nil {
		return nil, err
	}
	cluster, err := rc.Kube.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	var found finding.List
	for _, object := range rel.Components[0].Objects {
		ref := release.RefOf(object.Manifest)
		if ref.IsCRD() && rc.unmarked.Get(ref) == nil && shadows(ref.Name, cluster) {
			found = append(found, CRDNotTenants.On(ref.String(), "it names an API that is not the bundle's to define").WithFix("Choose another bundle."))
		}
		if !object.Privileged || !strings.HasSuffix(ref.Kind, "Role") || object.Manifest.GetLabels()[bundle.LabelPermissionsHash] == "" {
			continue
		}
		var role rbacv1.Role
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Manifest.Object, &role); err != nil {
			return nil, err
		}
		rights, err := as.Rights(ctx, ref.Namespace)
		if err != nil {
			return nil, err
		}
		if covered, lacking := validation.Covers(rights, role.Rules); !covered {
			found = append(found, BeyondAccount.On(ref.String(), "service account %s may not %s in %s", id, describeRules(lacking), cmp.Or(ref.Namespace, "all namespaces")).
				WithFix("Grant it that, or narrow the targets of OperatorGroup %s.", o.Scope.Group.Name))
		}
	}
	return found, nil
}

// shadows reports whether something other than a CRD has, or may come to have, a CRD's name.
func shadows(crd string, cluster *release.Cluster) bool {
	resource := schema.ParseGroupResource(crd)
	for _, api := range cluster.APIs {
		if api.Resource.GroupResource() == resource {
			return true
		}
	}
	return release.Ref{Group: resource.Group}.IsBuiltIn()
}

// describeRules takes rules of one verb and one resource each.
func describeRules(rules []rbacv1.PolicyRule) string {
	const shown = 8
	var parts []string
	for _, rule := range rules[:min(len(rules), shown)] {
		resource := schema.GroupResource{Group: strings.Join(rule.APIGroups, ""), Resource: strings.Join(slices.Concat(rule.Resources, rule.NonResourceURLs), "")}
		parts = append(parts, rule.Verbs[0]+" "+resource.String())
	}
	return prose.SomeOf(parts, len(rules))
}

// trespass keeps a tenant's own catalog, or a CSV that it wrote, from the CRDs of other
// namespaces: a package's name is all that it would take to share one, and then to change it.
func (rc *reconciler) trespass(o *model.Operator, p *plan.Plan) finding.List {
	if o.Scope.Account() == nil || o.Choice != nil && o.Choice.Catalog.Namespace == rc.GlobalNamespace && !o.Converts() {
		return nil
	}
	var found finding.List
	for _, change := range p.Changes {
		live := p.Live[change.Ref]
		if !change.IsCRD() || live == nil || change.Action == plan.Keep {
			continue
		}
		mark := release.MarkOf(live)
		if len(mark.Others(o.ID)) > 0 || !mark.OwnedBy(o.ID) && mark.LeftBy != o.ID.String() {
			found = append(found, CRDNotTenants.On(change.String(), "it is not this install's alone").
				WithFix("Under a scoped service account, only a bundle from a catalog in namespace %s, with no conversion webhook, can share a CRD.", rc.GlobalNamespace))
		}
	}
	return found
}

// misdated keeps a tenant's CSV to its bundle's version, which decides whose shared CRD is the newer.
func misdated(o *model.Operator, version string) finding.List {
	if o.Scope.Account() == nil || o.CSV.Spec.Version.String() == version {
		return nil
	}
	return finding.List{BundleUnknown.On(o.CSV.Name, "its bundle has version %s, not %s", version, o.CSV.Spec.Version).WithFix("Set spec.version back.")}
}

package olmv0

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

const (
	present      = v1alpha1.RequirementStatusReasonPresent
	notPresent   = v1alpha1.RequirementStatusReasonNotPresent
	notSatisfied = v1alpha1.RequirementStatusReasonPresentNotSatisfied
	notAvailable = v1alpha1.RequirementStatusReasonNotAvailable
)

// facts is what a CSV's requirements are judged by.
type facts struct {
	cluster *release.Cluster
	// anyKubernetes means that an annotation waives minKubeVersion.
	anyKubernetes bool
	// exists is asked about CRDs and APIServices.
	exists func(release.Ref) bool
	// coming is the CRDs that count as there, because they are installed with the CSV.
	coming []string
	// accounts is nil where they are installed with the CSV. An account that is missing has no entry.
	accounts map[string]account
}

// account is a service account that someone else has made, and its rights.
type account struct {
	owners            []metav1.OwnerReference
	local, everywhere []rbacv1.PolicyRule
}

// requirementsOf lists what a CSV needs, and how each need stands.
func requirementsOf(c *csv, f facts) []v1alpha1.RequirementStatus {
	var all []v1alpha1.RequirementStatus
	add := func(api schema.GroupVersionKind, name string, status v1alpha1.StatusReason, message string) {
		all = append(all, v1alpha1.RequirementStatus{Group: api.Group, Version: api.Version, Kind: api.Kind, Name: name, Status: status, Message: message})
	}
	if c.Spec.MinKubeVersion != "" {
		status, message := judgeVersion(c.Spec.MinKubeVersion, f.cluster.Version)
		if f.anyKubernetes {
			status, message = present, message+", which is waived"
		}
		add(v1alpha1.SchemeGroupVersion.WithKind(kindCSV), c.Name, status, message)
	}
	for _, crd := range slices.Concat(c.Spec.CustomResourceDefinitions.Owned, c.Spec.CustomResourceDefinitions.Required) {
		status, message := f.judgeCRD(crd)
		add(schema.GroupVersionKind{Group: crdKind.Resource.Group, Version: "v1", Kind: crdKind.Name}, crd.Name, status, message)
	}
	for _, required := range c.GetRequiredAPIServiceDescriptions() {
		status, message := present, "APIService is available"
		if !f.exists(release.Ref{Group: apiServiceKind.Resource.Group, Kind: apiServiceKind.Name, Name: required.GetName()}) {
			status, message = notPresent, "APIService is not present"
		} else if !f.cluster.Serves(schema.GroupVersionKind{Group: required.Group, Version: required.Version, Kind: required.Kind}) {
			status, message = notAvailable, "APIService does not serve "+required.Kind
		}
		add(apiServiceKind.Resource.GroupVersion().WithKind(apiServiceKind.Name), required.GetName(), status, message)
	}
	for _, owned := range c.GetOwnedAPIServiceDescriptions() {
		status := v1alpha1.StatusReason("DeploymentNotFound")
		if slices.ContainsFunc(c.Spec.InstallStrategy.StrategySpec.DeploymentSpecs, func(d v1alpha1.StrategyDeploymentSpec) bool { return d.Name == owned.DeploymentName }) {
			status = "DeploymentFound"
		}
		add(apiServiceKind.Resource.GroupVersion().WithKind(apiServiceKind.Name), owned.GetName(), status, "served by Deployment "+owned.DeploymentName)
	}
	for _, native := range c.Spec.NativeAPIs {
		if api := schema.GroupVersionKind(native); f.cluster.Serves(api) {
			add(api, api.Version+"."+api.Group, present, "native API is served")
		} else {
			add(api, api.Version+"."+api.Group, notPresent, "native API is not served")
		}
	}
	return append(all, f.judgeAccounts(c)...)
}

func judgeVersion(minimum, server string) (v1alpha1.StatusReason, string) {
	if _, err := version.ParseGeneric(minimum); err != nil {
		return notSatisfied, fmt.Sprintf("minKubeVersion %q is not a version", minimum)
	}
	if len(bundle.NeedsNewerKubernetes("", minimum, server)) > 0 {
		return notSatisfied, fmt.Sprintf("minKubeVersion %s is above the server's %s", minimum, version.MustParseGeneric(server))
	}
	return present, fmt.Sprintf("the server meets minKubeVersion %s", minimum)
}

// judgeCRD goes by discovery, which lists a version once it is served and its CRD established.
func (f facts) judgeCRD(crd v1alpha1.CRDDescription) (v1alpha1.StatusReason, string) {
	if slices.Contains(f.coming, crd.Name) {
		return present, "CRD is installed with the operator"
	}
	if !f.exists(release.CRDRef(crd.Name)) {
		return notPresent, "CRD is not present"
	}
	status, message := notAvailable, "CRD is present but not established"
	for gvk, api := range f.cluster.APIs {
		if api.Resource.GroupResource().String() == crd.Name {
			if gvk.Version == crd.Version {
				return present, "CRD is present and established"
			}
			status, message = notPresent, "CRD does not serve version "+crd.Version
		}
	}
	return status, message
}

func (f facts) judgeAccounts(c *csv) []v1alpha1.RequirementStatus {
	var all []v1alpha1.RequirementStatus
	strategy := c.Spec.InstallStrategy.StrategySpec
	for i, entry := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		name := accountOf(entry)
		at := slices.IndexFunc(all, func(r v1alpha1.RequirementStatus) bool { return r.Name == name })
		if at < 0 {
			at, all = len(all), append(all, v1alpha1.RequirementStatus{Version: "v1", Kind: "ServiceAccount", Name: name, Status: present})
		}
		requirement := &all[at]
		granted, exists := f.accounts[name]
		rights, scope := granted.local, "namespaced"
		if i >= len(strategy.Permissions) {
			rights, scope = granted.everywhere, "cluster"
		}
		if f.accounts != nil && !exists {
			requirement.Status, requirement.Message = notPresent, "service account does not exist"
			continue
		}
		if onlyOthersOwn(granted.owners, c) {
			requirement.Status, requirement.Message = notSatisfied, "service account is owned by another ClusterServiceVersion"
			continue
		}
		for _, rule := range entry.Rules {
			dependent := v1alpha1.DependentStatus{
				Group: rbacv1.GroupName, Version: "v1", Kind: "PolicyRule",
				Status: v1alpha1.DependentStatusReasonSatisfied, Message: scope + " rule:" + model.JSON(rule),
			}
			if covered, _ := validation.Covers(rights, []rbacv1.PolicyRule{rule}); f.accounts != nil && !covered {
				dependent.Status = v1alpha1.DependentStatusReasonNotSatisfied
				requirement.Status, requirement.Message = notSatisfied, "service account lacks a rule"
			}
			requirement.Dependents = append(requirement.Dependents, dependent)
		}
	}
	return all
}

func accountOf(entry v1alpha1.StrategyDeploymentPermissions) string {
	return cmp.Or(entry.ServiceAccountName, "default")
}

func onlyOthersOwn(owners []metav1.OwnerReference, c *csv) bool {
	return len(owners) > 0 && !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return owner.Kind != kindCSV || owner.Name == c.Name })
}

// unmet is nil if every requirement is met.
func unmet(requirements []v1alpha1.RequirementStatus) *model.State {
	var wanting []string
	for _, r := range requirements {
		if r.Status != present && r.Status != "DeploymentFound" {
			wanting = append(wanting, fmt.Sprintf("%s %s (%s: %s)", r.Kind, r.Name, r.Status, r.Message))
		}
	}
	if len(wanting) == 0 {
		return nil
	}
	return model.Pending(v1alpha1.CSVReasonRequirementsNotMet, "one or more requirements couldn't be found: %s", strings.Join(wanting, "; "))
}

package adopt

import (
	"context"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/olm/steps"
	"github.com/davit-k8s/davit/internal/release"
)

// stop scales a Deployment to nothing. Deleting it is left to the user, once there is no going back.
func (p *Plan) stop(deployment *unstructured.Unstructured) {
	ref := release.RefOf(deployment)
	p.journal.noteStopped(deployment)
	p.Findings = append(p.Findings, steps.GuardGitOps(deployment, "Have that let go of upstream OLM first, without pruning it.")...)
	selector, _, _ := unstructured.NestedStringMap(deployment.Object, "spec", "selector", "matchLabels")
	p.Steps.Add("stop", ref, "scaled to 0", func(ctx context.Context) error {
		if err := p.edit(ctx, ref, scale(0)); err != nil {
			return err
		}
		if err := steps.Await(ctx, func() (bool, error) {
			live, err := p.get(ctx, ref)
			return live != nil && running(live), err
		}); err != nil || len(selector) == 0 {
			return err
		}
		return p.awaitNoPods(ctx, ref.Namespace, labels.Set(selector).String())
	})
}

func (p *Plan) remove(ref release.Ref, note string) {
	p.Steps.Add("delete", ref, note, func(ctx context.Context) error { return p.delete(ctx, ref, metav1.DeletePropagationBackground) })
}

func (p *Plan) guardRevisions(ctx context.Context) error {
	for _, kind := range []string{"ClusterObjectSet", "ClusterExtensionRevision"} {
		revisions, err := p.list(ctx, schema.GroupKind{Group: api.Group, Kind: kind}, "", "")
		if err != nil {
			return err
		}
		if len(revisions) > 0 {
			p.Findings = append(p.Findings, UpstreamUnsupported.On(revisions[0].String(), "davit cannot take over from upstream's experimental runtime").
				WithFix("Stay with upstream for these extensions."))
		}
	}
	return nil
}

// retirePackageServer removes the APIService before its server: while one is down, no namespace can be deleted.
func (p *Plan) retirePackageServer(ctx context.Context) error {
	for _, owner := range slices.Clone(p.journal.Stopped) {
		if owner.Name != olmOperator {
			continue
		}
		service, err := p.get(ctx, packagesAPIRef)
		if err != nil {
			return err
		}
		if service != nil && len(release.MarkOf(service).Owners) == 0 {
			p.journal.save(service)
			p.remove(packagesAPIRef, "davit's package server takes its place")
		}
		deployment, err := p.get(ctx, deploymentRef(release.ID{Namespace: owner.Namespace, Name: packageServer}))
		if err != nil {
			return err
		}
		if deployment != nil {
			p.stop(deployment)
		}
		ref := release.Ref{Group: v1alpha1.GroupName, Kind: kindCSV, Namespace: owner.Namespace, Name: packageServer}
		csv, err := p.get(ctx, ref)
		if err != nil {
			return err
		}
		if csv != nil {
			p.journal.save(csv)
			p.Steps.Add("delete", ref, "what it owns stays", func(ctx context.Context) error { return p.orphan(ctx, ref) })
		}
	}
	return nil
}

func (p *Plan) orphan(ctx context.Context, ref release.Ref) error {
	if err := p.edit(ctx, ref, dropFinalizers(func(name string) bool { return name == model.Finalizer })); err != nil {
		return err
	}
	if err := p.delete(ctx, ref, metav1.DeletePropagationOrphan); err != nil {
		return err
	}
	return steps.Await(ctx, func() (bool, error) {
		live, err := p.get(ctx, ref)
		return live != nil, err
	})
}

func (p *Plan) retireAdmission(ctx context.Context) error {
	for _, object := range []struct{ kind, name, note string }{
		{"MutatingWebhookConfiguration", "catalogd-mutating-webhook-configuration", "with no server it refuses every new ClusterCatalog"},
		{"ValidatingAdmissionPolicyBinding", "clusterextension-serviceaccount-deprecated", "davit does not ignore spec.serviceAccount"},
	} {
		ref := release.Ref{Group: "admissionregistration.k8s.io", Kind: object.kind, Name: object.name}
		live, err := p.get(ctx, ref)
		if err != nil {
			return err
		}
		if live != nil {
			p.journal.save(live)
			p.remove(ref, object.note)
		}
	}
	return nil
}

// retireCatalogs removes what upstream keeps for each catalog, and would make again by itself.
func (p *Plan) retireCatalogs(ctx context.Context) error {
	for _, kind := range []string{"Pod", "Service"} {
		servers, err := p.list(ctx, schema.GroupKind{Kind: kind}, "", "")
		if err != nil {
			return err
		}
		for _, server := range servers {
			if servesUpstreamCatalog(server) {
				p.remove(server.Ref, "davit reads the catalog itself")
			}
		}
	}
	catalogs, err := p.list(ctx, catalogKind, "", "")
	for _, c := range catalogs {
		if slices.ContainsFunc(c.meta.Finalizers, upstreamFinalizer) {
			p.Steps.Add("release", c.Ref, "from upstream's finalizer", func(ctx context.Context) error { return p.edit(ctx, c.Ref, dropFinalizers(upstreamFinalizer)) })
		}
	}
	return err
}

// servesUpstreamCatalog tells the Pod or the Service that upstream runs for a CatalogSource from others that name it as an owner.
func servesUpstreamCatalog(server entry) bool {
	return slices.ContainsFunc(server.meta.OwnerReferences, func(owner metav1.OwnerReference) bool {
		switch {
		case owner.Kind != v1alpha1.CatalogSourceKind || !strings.HasPrefix(owner.APIVersion, v1alpha1.GroupName+"/"):
			return false
		case server.Kind == "Pod":
			return server.meta.Labels["olm.catalogSource"] == owner.Name || server.meta.Labels["catalogsource.operators.coreos.com/update"] == owner.Name
		}
		// davit's own Service for a catalog is controlled by it, and upstream's is not.
		named := server.Name == strings.ReplaceAll(owner.Name, ".", "-") || server.meta.Labels["olm.service-spec-hash"] != ""
		return named && metav1.GetControllerOf(server.meta) == nil
	})
}

// withdrawPlans deletes the InstallPlans that await approval. Neither controller can carry out the other's, and each makes its own again.
func (p *Plan) withdrawPlans(ctx context.Context) error {
	plans, err := p.listWhole(ctx, planKind, "")
	for i := range plans {
		phase, _, _ := unstructured.NestedString(plans[i].Object, "status", "phase")
		if phase == string(v1alpha1.InstallPlanPhaseRequiresApproval) {
			p.remove(release.RefOf(&plans[i]), "the next controller asks again")
		}
	}
	return err
}

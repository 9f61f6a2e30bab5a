package olmv1

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

const kindCSV = v1alpha1.ClusterServiceVersionKind

// takesOver is true while the install is v0's, and the extension is annotated to have it.
func (p *pass) takesOver() bool {
	return p.latest != nil && p.latest.Info.ManagerKind() == kindCSV && p.latest.Status != record.Uninstalling && !p.latest.Info.AsFound &&
		p.ext.Says(api.TakeOverAnnotation) && !p.ext.Says(api.HandOverAnnotation)
}

// handingOver is true while the install moves from one manager to another. Until it has arrived, nothing else of it changes.
func (p *pass) handingOver() bool {
	if p.ext.Says(api.HandOverAnnotation) {
		p.awaited = fmt.Sprintf("The annotation %s leaves the install to a Subscription. Remove it to go on here", api.HandOverAnnotation)
		return true
	}
	r := p.records[p.id]
	if r != nil && p.latest.Status == record.Pending && r.Working() != nil && r.Working().Info.ManagerKind() == kindCSV || p.takesOver() {
		p.awaited = "Taking the install over from OLM v0"
		return true
	}
	return false
}

// translate makes a v0 Release into a v1 one with the same pods, roles and certificates.
func translate(rel *release.Release) error {
	var v0 struct{ Config bundle.Config }
	if err := json.Unmarshal(rel.Inputs, &v0); err != nil {
		return fmt.Errorf("read the recorded inputs of %s: %w", rel.ID, err)
	}
	v0.Config.Selector = nil
	bundle.Unbind(rel)
	var err error
	rel.Inputs, err = json.Marshal(model.Settings{WatchNamespace: strings.Join(rel.Watch, ","), DeploymentConfig: v0.Config})
	return err
}

// retireCSVs deletes the CSVs of an install that has been taken over. What they still own is
// not the install's, but may be its operator's, so it is orphaned.
func (p *pass) retireCSVs(ctx context.Context) error {
	if !p.ext.Says(api.TakeOverAnnotation) || p.ext.Says(api.HandOverAnnotation) {
		return nil
	}
	var csvs v1alpha1.ClusterServiceVersionList
	if err := p.client.List(ctx, &csvs, client.InNamespace(p.id.Namespace), client.UnsafeDisableDeepCopy,
		client.HasLabels{bundle.OperatorLabel(p.id.Name + "." + p.id.Namespace)}); err != nil {
		return err
	}
	for _, csv := range csvs.Items {
		if csv.DeletionTimestamp != nil {
			continue
		}
		// The pods were told the name of their OperatorCondition, and may still write to it.
		condition := &operatorsv2.OperatorCondition{}
		err := p.client.Get(ctx, client.ObjectKeyFromObject(&csv), condition)
		if err == nil && !slices.Contains(condition.OwnerReferences, ownerRef(p.ext)) {
			condition.OwnerReferences = append(condition.OwnerReferences, ownerRef(p.ext))
			err = p.client.Update(ctx, condition)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		if err := p.client.Delete(ctx, csv.DeepCopy(), client.Preconditions{UID: &csv.UID}, client.PropagationPolicy(metav1.DeletePropagationOrphan)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

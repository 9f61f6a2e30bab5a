package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/remedy"
)

const migrationKind = "StorageVersionMigration"

// ErrNoMigrationAPI means that ViaCluster was asked of a cluster that cannot do it.
var ErrNoMigrationAPI = remedy.Add(errors.New("the cluster serves no StorageVersionMigration API"), "Leave out %s, and davit rewrites the objects itself.", remedy.Via.Is("cluster"))

// migrationAPI returns the best StorageVersionMigration that the cluster serves.
func (m *Migrator) migrationAPI(ctx context.Context) (schema.GroupVersionResource, error) {
	cluster, err := m.Client.Cluster(ctx)
	if err != nil {
		return schema.GroupVersionResource{}, err
	}
	for _, gv := range []schema.GroupVersion{
		{Group: "storagemigration.k8s.io", Version: "v1"},
		{Group: "storagemigration.k8s.io", Version: "v1beta1"},
		{Group: "storagemigration.k8s.io", Version: "v1alpha1"},
		{Group: "migration.k8s.io", Version: "v1alpha1"},
	} {
		if api, ok := cluster.APIs[gv.WithKind(migrationKind)]; ok {
			return api.Resource, nil
		}
	}
	return schema.GroupVersionResource{}, ErrNoMigrationAPI
}

// delegate has the cluster rewrite the objects, and waits for it.
func (m *Migrator) delegate(ctx context.Context, crd *versions.CRD) error {
	api, err := m.migrationAPI(ctx)
	if err != nil {
		return err
	}
	migrations, request := m.Client.In(api, ""), migrationFor(crd, api.GroupVersion())
	name := request.GetName()
	if _, err := migrations.Create(ctx, request, metav1.CreateOptions{FieldManager: FieldManager}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create %s %s: %w", migrationKind, name, err)
	}
	m.report(crd.Name, 0, 0, "waiting for %s %s", migrationKind, name)
	conditions, err := awaitEnd(ctx, func() (*unstructured.Unstructured, error) { return migrations.Get(ctx, name, metav1.GetOptions{}) })
	if err != nil {
		return remedy.Add(fmt.Errorf("wait for %s %s: %w", migrationKind, name, err), "Check that the cluster's migrator is running, or leave out %s.", remedy.Via.Is("cluster"))
	}
	// A failed one goes too, so that the next run starts afresh.
	if err := migrations.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s %s: %w", migrationKind, name, err)
	}
	if failed := meta.FindStatusCondition(conditions, "Failed"); failed != nil && failed.Status == metav1.ConditionTrue {
		return remedy.Add(fmt.Errorf("the cluster could not migrate %s: %s %s", crd.Name, failed.Reason, failed.Message), "Run without %s to see which objects are refused.", remedy.Via.Is("cluster"))
	}
	return nil
}

// migrationFor names the request after one state of the CRD, so that a run
// which was killed finds it again and a later migration does not.
func migrationFor(crd *versions.CRD, api schema.GroupVersion) *unstructured.Unstructured {
	resource := map[string]any{"group": crd.Spec.Group, "resource": crd.Spec.Names.Plural}
	if api.Version == "v1alpha1" {
		resource["version"] = versions.Readable(crd)
	}
	request := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"resource": resource}}}
	request.SetGroupVersionKind(api.WithKind(migrationKind))
	request.SetName(fmt.Sprintf("davit-%s-%d", crd.UID, crd.Generation))
	return request
}

func awaitEnd(ctx context.Context, get func() (*unstructured.Unstructured, error)) ([]metav1.Condition, error) {
	for {
		var state struct {
			Status struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		err := kube.Retry(ctx, func() error {
			migration, err := get()
			if err != nil {
				return err
			}
			return runtime.DefaultUnstructuredConverter.FromUnstructured(migration.Object, &state)
		})
		conditions := state.Status.Conditions
		if err != nil || meta.IsStatusConditionTrue(conditions, "Succeeded") || meta.IsStatusConditionTrue(conditions, "Failed") {
			return conditions, err
		}
		if err := kube.Pause(ctx, time.Second/2); err != nil {
			return nil, err
		}
	}
}

// Package olmv0 is the controller for OLM v0's API. A Subscription resolves to CSVs, an
// InstallPlan approves them, and the live CSV is the input of an install: it is
// rendered as a Release for the engine, whose findings and waits become its status.
package olmv0

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"golang.org/x/sync/semaphore"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

func kind(name string, version schema.GroupVersion, resource string) controller.Kind {
	return controller.Kind{Name: name, Resource: version.WithResource(resource)}
}

var (
	csvKind         = kind(kindCSV, v1alpha1.SchemeGroupVersion, "clusterserviceversions")
	crdKind         = controller.CRDKind
	apiServiceKind  = kind("APIService", schema.GroupVersion{Group: "apiregistration.k8s.io", Version: "v1"}, "apiservices")
	deploymentKind  = kind("Deployment", appsv1.SchemeGroupVersion, "deployments")
	clusterRoleKind = kind("ClusterRole", rbacv1.SchemeGroupVersion, "clusterroles")
)

// reconciler is what the reconcilers share.
type reconciler struct {
	*controller.Manager
	// client reads its own writes, so that nothing is made twice. cache does not wait for them.
	client client.Client
	cache  client.Reader
	events events.EventRecorder
	store  *catalogs.Store
	runs   *controller.Runs
	last   lastSnapshot
	// marked has the installs' own objects, unmarked all of a few kinds, and copied the copies of CSVs.
	marked, unmarked, copied *controller.Watcher

	installs, subscriptions, groups, conditions, copies, configs, operators controller.Trigger
	installPauses, subscriptionPauses                                       pauses

	// started is the time of its first call, which the first Subscription makes.
	started func() time.Time
	// previews is by Subscription. departures counts the installs that have gone, and so outdates them.
	previews   sync.Map
	departures atomic.Int64
	// copiesSent is the hash of each copy that has been written and is not yet in the cache.
	copiesSent sync.Map
	copyTurns  *semaphore.Weighted
}

// Setup adds the OLM v0 reconcilers to a manager.
func Setup(m *controller.Manager, store *catalogs.Store) error {
	consistent, err := m.NewConsistentClient()
	if err != nil {
		return err
	}
	d := &reconciler{
		Manager: m, client: consistent, cache: m.GetCache(), events: m.GetEventRecorder("davit"), store: store, started: sync.OnceValue(time.Now),
		marked: m.NewWatcher(bundle.LabelManaged + "=true"), unmarked: m.Unmarked, copied: m.NewWatcher(v1alpha1.CopiedLabelKey),
	}
	d.copied.Trim, d.copyTurns = trimCopy, semaphore.NewWeighted(copiesAtOnce)
	d.runs = m.NewRuns(d.marked, &d.installs)
	// Nobody waits for these summaries, and an install would otherwise rewrite them for each object.
	d.operators.Gather, d.configs.Gather, d.groups.Gather = time.Second, 100*time.Millisecond, 100*time.Millisecond
	return d.watch()
}

func (rc *reconciler) delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	return client.IgnoreNotFound(rc.client.Delete(ctx, object, append(options, client.Preconditions{UID: new(object.GetUID())})...))
}

func (rc *reconciler) event(about client.Object, eventType, reason, message string) {
	// The API refuses a longer note.
	rc.events.Eventf(about, nil, eventType, reason, "Reconcile", "%.900s", message)
}

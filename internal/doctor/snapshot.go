package doctor

import (
	"context"
	"sync"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

const (
	kindCSV          = v1alpha1.ClusterServiceVersionKind
	kindGroup        = "OperatorGroup"
	kindExtension    = "ClusterExtension"
	kindRecords      = "install records"
	groupAdmission   = "admissionregistration.k8s.io"
	groupAggregation = "apiregistration.k8s.io"
)

// Options says how to take a snapshot.
type Options struct {
	// Namespace is where to look for a kind that the user may not list everywhere.
	Namespace string
	// RecordNamespace contains the install records. Empty means davit's own.
	RecordNamespace string
	// Connection is words to add to each command, so that it reaches the same cluster.
	Connection []string
	// Wording is how the caller words remedies.
	Wording remedy.Wording
	// OpenCatalog reads a catalog, to find upgrades that lack an edge. It is
	// never called concurrently. If it is nil, only the cluster is asked.
	OpenCatalog func(ctx context.Context, location string) (resolve.Catalog, error)
}

// Snapshot is what the checks need to know of a cluster. Lists are read a page
// at a time and cut down as they come, so it contains no schema, manifest or key.
type Snapshot struct {
	options Options
	taken   time.Time
	// unseen is why things could not be read, by what they are.
	unseen map[string][]string
	// partial is the kinds whose list is incomplete, each with the one namespace, if any, that it covers.
	partial map[string]string

	groups         []*group
	subscriptions  []*subscription
	plans          []*installPlan
	csvs           []*csv
	catalogSources []*catalogSource
	// copies is the namespaces that have a copy of a CSV, by the original.
	copies map[release.Ref][]string

	extensions      []*extension
	clusterCatalogs []*clusterCatalog

	installs          []*install
	unreadableRecords []error
	outlooks          []outlook

	terminating []*namespace
	crds        []*crd
	deployments map[release.Ref]*deployment
	pulls       []pull
	webhooks    []*webhookConfiguration
	apiServices []*apiService
	backends    map[release.ID]*backend
	// guard is nil if there is none.
	guard *guard.State
}

// saw reports whether all objects of some kinds were seen in a namespace, or
// for "" in the cluster. Nothing may be concluded from an absence otherwise.
func (s *Snapshot) saw(namespace string, kinds ...string) bool {
	for _, kind := range kinds {
		if covered, partial := s.partial[kind]; partial && (covered == "" || covered != namespace) {
			return false
		}
	}
	return true
}

// take reads a cluster. It fails only if the cluster is out of reach or ctx ends.
func take(ctx context.Context, previewer *Previewer, options Options) (*Snapshot, error) {
	cluster, err := previewer.Client.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	r := &reader{client: previewer.Client, previewer: previewer, cluster: cluster, Snapshot: &Snapshot{
		options: options, taken: time.Now(), unseen: map[string][]string{}, partial: map[string]string{},
	}}
	together(ctx, r.readV0, r.readCSVs, r.readV1, r.readServers, r.readGuard, r.readNamespaces, r.readCRDs, r.readDeployments, r.readPulls, r.readInstalls)
	// These follow what the lists refer to.
	together(ctx, r.readBackends, r.readCRDObjects, r.readOutlooks)
	return r.Snapshot, context.Cause(ctx)
}

func together(ctx context.Context, reads ...func(context.Context)) {
	var all sync.WaitGroup
	for _, read := range reads {
		all.Go(func() { read(ctx) })
	}
	all.Wait()
}

// forAll calls a read that notes its own failures for every item, several at a time.
func forAll[T any](ctx context.Context, items []T, read func(context.Context, T)) {
	_ = kube.Each(ctx, items, func(ctx context.Context, item T) error {
		read(ctx, item)
		return nil
	})
}

func (r *reader) readV0(ctx context.Context) {
	r.groups = collect[group](ctx, r, query{group: groupV0, kind: kindGroup}, nil)
	r.subscriptions = collect[subscription](ctx, r, query{group: groupV0, kind: v1alpha1.SubscriptionKind}, nil)
	r.plans = collect[installPlan](ctx, r, query{group: groupV0, kind: v1alpha1.InstallPlanKind, large: true}, nil)
	r.catalogSources = collect[catalogSource](ctx, r, query{group: groupV0, kind: v1alpha1.CatalogSourceKind}, nil)
}

// readCSVs reads the copies first, so that an operator installed meanwhile has no copy without its original.
func (r *reader) readCSVs(ctx context.Context) {
	r.copies = map[release.Ref][]string{}
	each(ctx, r, query{group: groupV0, kind: kindCSV, labels: v1alpha1.CopiedLabelKey, onlyMetadata: true}, func(o *object) {
		original := v0Ref(kindCSV, o.Labels[v1alpha1.CopiedLabelKey], o.Name)
		r.copies[original] = append(r.copies[original], o.Namespace)
	})
	r.csvs = collect(ctx, r, query{group: groupV0, kind: kindCSV, labels: "!" + v1alpha1.CopiedLabelKey, large: true}, func(c *csv) bool {
		if targets, known := c.Annotations[operatorsv1.OperatorGroupTargetsAnnotationKey]; known {
			c.targets = &targets
		}
		c.pkg, c.Annotations = model.PackageOf(c, c.Spec.Version), onlyHolds(c.Annotations)
		return c.Status.Reason != string(v1alpha1.CSVReasonCopied)
	})
}

func (r *reader) readV1(ctx context.Context) {
	r.extensions = collect[extension](ctx, r, query{group: groupV1, kind: kindExtension}, nil)
	r.clusterCatalogs = collect[clusterCatalog](ctx, r, query{group: groupV1, kind: "ClusterCatalog"}, nil)
}

func (r *reader) readServers(ctx context.Context) {
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		r.webhooks = append(r.webhooks, collect[webhookConfiguration](ctx, r, query{group: groupAdmission, kind: kind}, nil)...)
	}
	r.apiServices = collect(ctx, r, query{group: groupAggregation, kind: "APIService"}, func(s *apiService) bool { return s.Spec.Service.Name != "" })
}

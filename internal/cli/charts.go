package cli

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/chart"
	"github.com/davit-k8s/davit/internal/source/helmrecord"
)

// serveCharts lets a Loader's charts read the cluster, and notes the Secrets and workloads that they read for the plan.
func (a *app) serveCharts(loader *source.Loader, client *kube.Client) {
	a.lookedUp.Clear()
	loader.Lookup = func(ctx context.Context, q chart.Query) (map[string]any, error) {
		answer, err := lookUp(ctx, client, q)
		ref := release.Ref{Group: schema.FromAPIVersionAndKind(q.APIVersion, q.Kind).Group, Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}
		if err == nil && (q.APIVersion == "v1" && q.Kind == "Secret" || q.APIVersion == "apps/v1") && q.Namespace != "" && q.Name != "" {
			var object *unstructured.Unstructured
			if answer != nil {
				object = &unstructured.Unstructured{Object: runtime.DeepCopyJSON(answer)}
			}
			a.lookedUp.Store(ref, object)
		}
		return answer, err
	}
	loader.HelmRelease = func(ctx context.Context, id release.ID) (*chart.HelmRelease, error) {
		return helmrecord.Find(ctx, client, id)
	}
}

// takeLookedUp returns those that charts have read since the last plan.
func (a *app) takeLookedUp() map[release.Ref]*unstructured.Unstructured {
	objects := map[release.Ref]*unstructured.Unstructured{}
	for ref, object := range a.lookedUp.Range {
		objects[ref.(release.Ref)] = object.(*unstructured.Unstructured)
	}
	a.lookedUp.Clear()
	return objects
}

// lookUp is Helm's lookup. Nothing exists of a kind that is not served: its CRD
// may come later in the same run.
func lookUp(ctx context.Context, client *kube.Client, q chart.Query) (map[string]any, error) {
	cluster, err := client.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	api, served := cluster.APIs[schema.FromAPIVersionAndKind(q.APIVersion, q.Kind)]
	if !api.Namespaced {
		q.Namespace = ""
	}
	if !served || api.Namespaced && q.Namespace == "" && q.Name != "" {
		return nil, nil
	}
	var found runtime.Unstructured
	if objects := client.In(api.Resource, q.Namespace); q.Name == "" {
		found, err = objects.List(ctx, metav1.ListOptions{})
	} else {
		found, err = objects.Get(ctx, q.Name, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("look up %s %s: %w", q.Kind, q.Name, err)
	}
	return found.UnstructuredContent(), nil
}

// wrapUp does what follows a source's Releases being in place. It is safe to repeat.
func (c *changer) wrapUp(ctx context.Context) error {
	if c.loaded == nil {
		return nil
	}
	for _, id := range c.loaded.Adopted {
		archived, err := helmrecord.Archive(ctx, c.client, id)
		if err != nil {
			return fmt.Errorf("%w\nUntil this command is run again, `helm uninstall` would still delete the objects", err)
		}
		if archived > 0 {
			c.log.Printf("Archived Helm's records of %s; Helm no longer knows the release.\n", id)
		}
	}
	// A checkout that cannot be written to does not make the install a failure.
	if err := c.writeLock(c.loaded); err != nil {
		c.log.Printf("Warning: %v\n", err)
	}
	return nil
}

func (a *app) writeLock(result *source.Result) error {
	if result.Lock == nil {
		return nil
	}
	if err := result.Lock.Write(); err != nil {
		return err
	}
	a.log.Printf("Wrote %s\n", result.Lock.Path)
	return nil
}

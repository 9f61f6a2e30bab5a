package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/davit-k8s/davit/internal/release"
)

// Cluster returns the server's version and APIs. It asks once, and again after Forget.
func (c *Client) Cluster(ctx context.Context) (*release.Cluster, error) {
	c.discovering.Lock()
	defer c.discovering.Unlock()
	if c.discovered == nil {
		cluster, err := c.discover(ctx)
		if err != nil {
			return nil, fmt.Errorf("reach the cluster at %s: %w", c.Config.Host, err)
		}
		c.discovered = cluster
	}
	return c.discovered, nil
}

// Forget drops what Cluster has learnt. Call it when APIs have come or gone.
func (c *Client) Forget() {
	c.discovering.Lock()
	defer c.discovering.Unlock()
	c.discovered = nil
}

func (c *Client) discover(ctx context.Context) (*release.Cluster, error) {
	client := discovery.NewDiscoveryClient(c.Typed.Discovery().RESTClient())
	cluster := &release.Cluster{APIs: map[schema.GroupVersionKind]release.API{}, Subresources: map[schema.GroupVersionKind][]string{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		version, err := client.ServerVersionWithContext(ctx)
		if err == nil {
			cluster.Version = version.GitVersion
		}
		return err
	})
	group.Go(func() error {
		_, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
		// An aggregated API that is down must not stop work on the rest.
		silent, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
		if err != nil && !partial {
			return err
		}
		for gv := range silent {
			cluster.Silent = append(cluster.Silent, gv.Group)
		}
		for _, list := range lists {
			addAPIs(cluster, list)
		}
		return nil
	})
	return cluster, group.Wait()
}

func addAPIs(cluster *release.Cluster, list *metav1.APIResourceList) {
	gv, err := schema.ParseGroupVersion(list.GroupVersion)
	if err != nil {
		return
	}
	subresources := map[string][]string{}
	for _, resource := range list.APIResources {
		if parent, _, nested := strings.Cut(resource.Name, "/"); nested {
			subresources[parent] = append(subresources[parent], resource.Kind)
		}
	}
	for _, resource := range list.APIResources {
		if !strings.Contains(resource.Name, "/") {
			cluster.Subresources[gv.WithKind(resource.Kind)] = subresources[resource.Name]
			cluster.APIs[gv.WithKind(resource.Kind)] = release.API{
				Resource:   gv.WithResource(resource.Name),
				Namespaced: resource.Namespaced,
				Listable:   slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "delete"),
			}
		}
	}
}

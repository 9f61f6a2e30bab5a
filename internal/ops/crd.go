package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/suggest"
)

// liveCRD reads the CRD that the user named.
func (c *Cluster) liveCRD(ctx context.Context, name string) (*versions.CRD, error) {
	name = strings.TrimPrefix(name, "crd/")
	crd, err := migrate.Get(ctx, c.kube, name)
	if !apierrors.IsNotFound(err) {
		return crd, err
	}
	names := c.CRDNames(ctx)
	near := slices.DeleteFunc(slices.Clone(names), func(full string) bool { return !strings.HasPrefix(full, strings.ToLower(name)) })
	if closest := suggest.Nearest(name, names); len(near) == 0 && closest != "" {
		near = []string{closest}
	}
	if len(near) == 0 || len(near) > 3 {
		return nil, remedy.Add(fmt.Errorf("the cluster has no CRD %s", name), "To list them: %s", remedy.Davit("crd", "status"))
	}
	return nil, fmt.Errorf("the cluster has no CRD %s\nDid you mean %s?", name, strings.Join(near, " or "))
}

func (c *Cluster) liveCRDs(ctx context.Context, names []string) ([]*versions.CRD, error) {
	var crds []*versions.CRD
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		crd, err := c.liveCRD(ctx, name)
		if err != nil {
			return nil, err
		}
		crds = append(crds, crd)
	}
	return crds, nil
}

func (c *Cluster) crdMetadata() metadata.ResourceInterface {
	return c.kube.Metadata.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
}

// CRDNames is for hints, so it gives none where the CRDs cannot be listed.
func (c *Cluster) CRDNames(ctx context.Context) []string {
	list, err := c.crdMetadata().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	names := make([]string, len(list.Items))
	for i, item := range list.Items {
		names[i] = item.Name
	}
	return names
}

// CRDVersions is for hints, so it gives none where the CRD cannot be read.
func (c *Cluster) CRDVersions(ctx context.Context, name string) []string {
	crd, err := migrate.Get(ctx, c.kube, name)
	if err != nil {
		return nil
	}
	return versions.Names(crd)
}

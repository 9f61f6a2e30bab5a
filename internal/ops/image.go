package ops

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/olm/install"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// ImageBuild asks for the image of davit's own servers to be made.
type ImageBuild struct {
	// PushImage, if it is set, is where to push an image that is made from Binary, or from this program if that is empty.
	PushImage, Binary string
}

// Check returns a RequestError if the image cannot be pushed where the request says.
func (b ImageBuild) Check() error {
	if _, err := fetch.Repository(b.PushImage); err != nil && b.PushImage != "" {
		return RequestError{err}
	}
	return nil
}

// ownImage is what davit's own servers run. push must be called before they are applied.
type ownImage struct {
	reference, version, architecture string
	push                             func(context.Context) error
}

// buildImage returns the given image unless one is to be made.
func (c *Cluster) buildImage(ctx context.Context, b ImageBuild, given ownImage) (ownImage, error) {
	if b.PushImage == "" {
		given.push = func(context.Context) error { return nil }
		return given, nil
	}
	binary, err := c.binaryForNodes(ctx, b.Binary)
	if err != nil {
		return ownImage{}, err
	}
	image, err := binary.Image()
	if err != nil {
		return ownImage{}, err
	}
	digest, err := image.Digest()
	if err != nil {
		return ownImage{}, err
	}
	return ownImage{
		reference: fetch.Pinned(b.PushImage, digest.String()), version: binary.Version, architecture: binary.Architecture,
		push: func(ctx context.Context) error {
			c.notify("Pushing %s", b.PushImage)
			_, err := c.fetcher.Push(ctx, b.PushImage, image)
			return err
		},
	}, nil
}

func (c *Cluster) binaryForNodes(ctx context.Context, file string) (_ *install.Binary, err error) {
	if file == "" {
		if file, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	binary, err := install.ReadBinary(file)
	if err != nil {
		return nil, err
	}
	nodes, err := c.kube.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, metav1.ListOptions{LabelSelector: corev1.LabelArchStable})
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	var architectures []string
	for _, node := range nodes.Items {
		architectures = append(architectures, node.Labels[corev1.LabelArchStable])
	}
	if slices.Sort(architectures); len(architectures) > 0 && !slices.Contains(architectures, binary.Architecture) {
		return nil, remedy.Add(fmt.Errorf("%s is built for %s, and the nodes are %s",
			file, binary.Architecture, strings.Join(slices.Compact(architectures), " and ")), "Pass a build for them with %s", remedy.Binary)
	}
	c.notify("Making an image of %s", file)
	return binary, nil
}

package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/olm/adopt"
	"github.com/davit-k8s/davit/internal/olm/install"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/sandbox"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// OLMRequest describes davit's own controller and package server. The operation fills in the settings for registries.
type OLMRequest struct {
	install.Options
	// PushImage, if it is set, is where to push an image that is made from Binary, or from this program if that is empty.
	PushImage, Binary string
}

func (r OLMRequest) runsPods() bool { return r.Image != "" || r.PushImage != "" }

var errSandboxHasNoPods = remedy.Add(errors.New("a sandbox runs no container, so the controller's pods would never serve"),
	"Pass %s and run the controller yourself, or start a sandbox that has one: %s", remedy.NoController, remedy.Davit("sandbox", "up", remedy.OLM))

// Check returns a RequestError if the image cannot be pushed where the request says.
func (r OLMRequest) Check() error {
	if _, err := fetch.Repository(r.PushImage); err != nil && r.PushImage != "" {
		return RequestError{err}
	}
	return nil
}

// withPull gives the servers the mirrors, the CA, the policy and the logins.
func (c *Client) withPull(o install.Options) (_ install.Options, err error) {
	pull := c.config.Pull
	if ca := pull.settings.RegistryCA; ca != "" {
		o.RegistryCA = []byte(ca)
	}
	if settings := pull.settings; len(settings.Mirrors) > 0 {
		// The servers read no URL, and the CA has a ConfigMap of its own.
		settings.RegistryCA, settings.Downloads = "", ""
		if o.MirrorSettings, err = settings.Marshal(); err != nil {
			return o, err
		}
	}
	if pull.policy != nil {
		if o.SignaturePolicy, err = pull.policy.Marshal(); err != nil {
			return o, err
		}
	}
	o.PullSecret, err = readPullSecret(pull.options.LoginFile)
	return o, err
}

func readPullSecret(file string) ([]byte, error) {
	if file == "" {
		return nil, nil
	}
	data, err := manifest.ReadText(file)
	if err != nil {
		return nil, err
	}
	if _, err := fetch.ParseLogins(data); err != nil {
		return nil, fmt.Errorf("read the pull secret %s: %w", file, err)
	}
	return data, nil
}

// RenderOLM returns the objects that PlanOLMInstall would apply.
func (c *Client) RenderOLM(r OLMRequest) (*Manifests, error) {
	options, err := c.withPull(r.Options)
	if err != nil {
		return nil, err
	}
	rel, err := install.Release(options)
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for _, namespace := range rel.Namespaces {
		objects = append(objects, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": namespace.Name},
		}})
	}
	return &Manifests{Objects: append(objects, objectsOf(c.config.Pull.Mirrors().Release(rel), false)...)}, nil
}

// guardAdoption returns a *finding.Refusal while upstream OLM runs, or an adoption is unfinished.
func (c *Cluster) guardAdoption(ctx context.Context) error {
	found, err := adopt.Guard(ctx, c.kube)
	return cmp.Or(err, found.Err())
}

// PlanOLMInstall plans to install or upgrade OLM's APIs, the controller and the package server.
func (c *Cluster) PlanOLMInstall(ctx context.Context, r OLMRequest, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		if err := c.guardAdoption(ctx); err != nil {
			return nil, err
		}
		if r.runsPods() && !o.DryRun && !o.NoWait && sandbox.Is(ctx, c.kube.Metadata) {
			return nil, errSandboxHasNoPods
		}
		rel, push, err := c.ownRelease(ctx, r)
		if err != nil {
			return nil, err
		}
		change, err := c.planOwn(ctx, rel, o)
		if err != nil {
			return nil, err
		}
		p := c.planOf(change, o)
		p.before(push)
		return p, nil
	})
}

// planOwn plans a second time, with the finding, if the request leaves out options of the last revision.
func (c *Cluster) planOwn(ctx context.Context, rel *release.Release, o Options) (*engine.Change, error) {
	change, err := c.engine.Plan(ctx, o.request(nil), rel)
	if err != nil {
		return nil, err
	}
	last := plan.Baseline(change.Plans[0].Record)
	if !change.Writes() || last == nil || last.Info.Origin.Format != release.FormatOLM {
		return change, nil
	}
	before, err := c.engine.Release(ctx, rel.ID, last)
	if err != nil {
		return nil, err
	}
	dropped, err := install.CheckDropped(before, rel)
	if err != nil || dropped == nil {
		return change, err
	}
	return c.engine.Plan(ctx, o.request(dropped), rel)
}

// ownRelease renders davit's OLM. push must be called before it is applied.
func (c *Cluster) ownRelease(ctx context.Context, r OLMRequest) (_ *release.Release, push func(context.Context) error, _ error) {
	options, err := c.withPull(r.Options)
	if err != nil {
		return nil, nil, err
	}
	push = func(context.Context) error { return nil }
	if r.PushImage != "" {
		image, err := c.ownImage(ctx, r.Binary, &options)
		if err != nil {
			return nil, nil, err
		}
		digest, err := image.Digest()
		if err != nil {
			return nil, nil, err
		}
		options.Image = fetch.Pinned(r.PushImage, digest.String())
		push = func(ctx context.Context) error {
			c.notify("Pushing %s", r.PushImage)
			_, err := c.fetcher.Push(ctx, r.PushImage, image)
			return err
		}
	}
	rel, err := install.Release(options)
	return rel, push, err
}

// ownImage builds the image, and gives the options its version and architecture.
func (c *Cluster) ownImage(ctx context.Context, file string, options *install.Options) (_ v1.Image, err error) {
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
	options.Version, options.Architecture = binary.Version, binary.Architecture
	c.notify("Making an image of %s", file)
	return binary.Image()
}

package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"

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
	ImageBuild
}

func (r OLMRequest) runsPods() bool { return r.Image != "" || r.PushImage != "" }

var errSandboxHasNoPods = remedy.Add(errors.New("a sandbox runs no container, so the controller's pods would never serve"),
	"Pass %s and run the controller yourself, or start a sandbox that has one: %s", remedy.NoController, remedy.Davit("sandbox", "up", remedy.OLM))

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
	image, err := c.buildImage(ctx, r.ImageBuild, ownImage{reference: options.Image, version: options.Version})
	if err != nil {
		return nil, nil, err
	}
	options.Image, options.Version, options.Architecture = image.reference, image.version, image.architecture
	rel, err := install.Release(options)
	return rel, image.push, err
}

package ops

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/remedy"
)

// istioSetup merges a request. With online, the Kubernetes version, the platform and the installed version are the cluster's.
func (c *Client) istioSetup(ctx context.Context, r IstioRequest, online bool) (*istio.Setup, error) {
	request, warnings, err := c.readIstio(r)
	if err != nil {
		return nil, err
	}
	installer := c.istioInstaller()
	if online {
		cluster, err := c.Cluster()
		if err == nil {
			installer, err = cluster.meshInstaller(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	setup, err := installer.Configure(ctx, request, r.Source)
	if err != nil {
		return nil, err
	}
	setup.Findings = r.forced(append(setup.Findings, warnings...))
	return setup, nil
}

// RenderIstio returns the objects of an installation, or a *finding.Refusal. online is as for istioctl's cluster-specific output.
func (c *Client) RenderIstio(ctx context.Context, r IstioRequest, online bool) (*Manifests, error) {
	setup, err := c.istioSetup(ctx, r, online)
	if err != nil {
		return nil, err
	}
	objects, err := renderIstio(ctx, setup)
	return c.mirrored(objects, setup.Findings), err
}

func renderIstio(ctx context.Context, setup *istio.Setup) ([]*unstructured.Unstructured, error) {
	if err := setup.Findings.Err(); err != nil {
		return nil, err
	}
	components, err := setup.Render(ctx)
	return render.Sorted(components), err
}

func (c *Client) mirrored(objects []*unstructured.Unstructured, findings finding.List) *Manifests {
	for i, object := range objects {
		objects[i] = c.config.Pull.Mirrors().Object(object)
	}
	return &Manifests{Objects: objects, Findings: findings}
}

// ExplainIstio is Explain for an IstioOperator.
func (c *Client) ExplainIstio(ctx context.Context, r IstioRequest, online bool, at string) (*Explanation, error) {
	setup, err := c.istioSetup(ctx, r, online)
	if err != nil {
		return nil, err
	}
	return explain(setup.Config.Explain, at, setup.Findings)
}

// RenderIstioTag returns the objects of a revision tag, or a *finding.Refusal.
func (c *Cluster) RenderIstioTag(ctx context.Context, r istio.TagRequest) (*Manifests, error) {
	installer, err := c.meshInstaller(ctx)
	if err != nil {
		return nil, err
	}
	tag, err := installer.SetTag(ctx, r)
	if err != nil {
		return nil, err
	}
	if err := tag.Findings.Err(); err != nil {
		return nil, err
	}
	return c.mirrored(tag.Objects(), tag.Findings), nil
}

// IstioProfiles returns the names of the profiles in some charts.
func (c *Client) IstioProfiles(ctx context.Context, from istio.Source) ([]string, error) {
	set, err := c.istioInstaller().Charts.Find(ctx, from.Manifests, from.Version)
	if err != nil {
		return nil, err
	}
	return iop.Profiles(set.FS)
}

// IstioProfile is a profile with a request merged over it, and the warnings of reading.
type IstioProfile struct {
	*iop.Config
	Findings finding.List
}

// IstioProfile merges a request over a profile, or over a file that is named in its place. The name may be empty.
func (c *Client) IstioProfile(ctx context.Context, name string, r IstioRequest) (*IstioProfile, error) {
	if manifest.HasExtension(name) {
		r.Files = append([]string{name}, r.Files...)
	} else if name != "" {
		r.Set = append([]Assignment{{Option: remedy.SetString, Text: "profile=" + name}}, r.Set...)
	}
	request, warnings, err := c.readIstio(r)
	if err != nil {
		return nil, err
	}
	set, err := c.istioInstaller().Find(ctx, request, r.Source)
	if err != nil {
		return nil, err
	}
	config, err := request.Layer(set.FS, iop.Detected{})
	return &IstioProfile{Config: config, Findings: warnings}, err
}

// Part returns what the profile sets at a path of its spec, or the whole IstioOperator if that is empty.
func (p *IstioProfile) Part(at string) (any, error) {
	if at == "" {
		return p.Document(), nil
	}
	path, err := parsePath(at)
	if err != nil {
		return nil, err
	}
	part, found := p.Get(iop.Expand(path))
	if !found {
		return nil, remedy.Add(fmt.Errorf("the profile sets nothing at %s", at), "Leave out %s to see all that it sets.", remedy.ConfigPath)
	}
	return part, nil
}

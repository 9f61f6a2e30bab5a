package ops

import (
	"context"
	"io"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio"
	"github.com/davit-k8s/davit/internal/istio/charts"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/manifest"
)

// IstioRequest describes an IstioOperator, as istioctl's users do.
type IstioRequest struct {
	istio.Source
	// Files are layered in order, and then Set. The last may be "-", for standard input.
	Files []string
	Set   []Assignment
	// Revision and Namespace may be empty.
	Revision, Namespace string
	// Force goes on although the configuration is not valid.
	Force bool
}

// istioInstaller returns one with no cluster behind it.
func (c *Client) istioInstaller() *istio.Installer {
	return &istio.Installer{Charts: charts.Finder{Fetcher: c.fetcher, Mirror: c.config.IstioMirror}, IgnoreGKE: c.config.IgnoreGKE}
}

func (c *Cluster) mesh(ctx context.Context) (*istio.Mesh, error) {
	return istio.Survey(ctx, c.kube, c.engine)
}

// meshInstaller returns one that has a fresh survey of the cluster.
func (c *Cluster) meshInstaller(ctx context.Context) (_ *istio.Installer, err error) {
	installer := c.istioInstaller()
	installer.Mesh, err = c.mesh(ctx)
	return installer, err
}

// readIstio reads the files and settings, with the warnings of reading.
func (c *Client) readIstio(r IstioRequest) (*iop.Request, finding.List, error) {
	if err := iop.CheckSets(r.Set); err != nil {
		return nil, nil, RequestError{err}
	}
	input := iop.Input{Sets: r.Set, Revision: r.Revision, Namespace: r.Namespace, ReadFile: manifest.ReadPath}
	var warnings finding.List
	for _, name := range r.Files {
		var data []byte
		var err error
		if name == "-" {
			name = "standard input"
			data, err = io.ReadAll(io.LimitReader(c.config.Stdin, manifest.MaxSize+1))
		} else {
			data, err = manifest.ReadPath(name)
		}
		if err != nil {
			return nil, nil, err
		}
		layer, found, err := iop.ReadFile(name, data)
		if err != nil {
			return nil, nil, err
		}
		input.Files, warnings = append(input.Files, layer), append(warnings, found...)
	}
	request, err := iop.NewRequest(input)
	return request, warnings, err
}

// forced waives what Force overrides.
func (r IstioRequest) forced(findings finding.List) finding.List {
	for i := range findings {
		if code := findings[i].Code; r.Force && findings[i].Blocks() && (code == iop.Invalid || code == istio.InjectorsOverlap) {
			findings[i].Waived = true
		}
	}
	return findings
}

// PlanIstioInstall plans to make the cluster match an IstioOperator.
func (c *Cluster) PlanIstioInstall(ctx context.Context, r IstioRequest, o Options) (*Plan, error) {
	request, warnings, err := c.readIstio(r)
	if err != nil {
		return nil, err
	}
	return c.planIstio(ctx, o, func(ctx context.Context, installer *istio.Installer) (*istio.Change, error) {
		setup, err := installer.Configure(ctx, request, r.Source)
		if err == nil {
			setup, err = installer.Inherit(ctx, setup, o.Adopt)
		}
		if err != nil {
			return nil, err
		}
		// The charts may fail on invalid values, with a worse message.
		setup.Findings = r.forced(append(setup.Findings, warnings...))
		if err := setup.Findings.Waive(o.Waivers, false).Err(); err != nil {
			return nil, err
		}
		change, err := installer.Install(ctx, setup)
		if err != nil {
			return nil, err
		}
		change.Findings = r.forced(change.Findings)
		return change, nil
	})
}

// PlanIstioTag plans to make a revision tag, or to move it.
func (c *Cluster) PlanIstioTag(ctx context.Context, r istio.TagRequest, o Options) (*Plan, error) {
	return c.planIstio(ctx, o, func(ctx context.Context, installer *istio.Installer) (*istio.Change, error) {
		return installer.SetTag(ctx, r)
	})
}

// planIstio plans what propose makes of a fresh survey.
func (c *Cluster) planIstio(ctx context.Context, o Options, propose func(context.Context, *istio.Installer) (*istio.Change, error)) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		installer, err := c.meshInstaller(ctx)
		if err != nil {
			return nil, err
		}
		wanted, err := propose(ctx, installer)
		if err != nil {
			return nil, err
		}
		change, err := wanted.Plan(ctx, c.engine, c.guardHelm(o.request(nil), o, wanted.Adopted))
		if err != nil {
			return nil, err
		}
		p := c.planOf(change, o)
		c.archiveHelmAfter(p, wanted.Adopted)
		return p, nil
	})
}

// IstioTags returns the revision tags, with the namespaces that use them.
func (c *Cluster) IstioTags(ctx context.Context) ([]istio.Tag, error) {
	mesh, err := c.mesh(ctx)
	if err != nil {
		return nil, err
	}
	tags, err := mesh.Tags(ctx)
	return orEmpty(tags), err
}

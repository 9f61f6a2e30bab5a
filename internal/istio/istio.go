// Package istio has the commands for istioctl's users. It translates
// IstioOperators and revision tags into Releases, and tells the engine what
// istioctl left in a cluster. It never writes to one.
package istio

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio/charts"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/release"
)

// Installer has what every Istio command needs.
type Installer struct {
	Charts charts.Finder
	// Mesh is nil when there is no cluster.
	Mesh *Mesh
	// IgnoreGKE turns the detection of GKE off.
	IgnoreGKE bool
}

// Source is the user's choice of charts. Either field may be empty.
type Source struct {
	Manifests, Version string
}

// again returns where to find an install's charts once more: in the release of
// their version, or if no release has them, where they were.
func (s Source) again() Source {
	if charts.IsSourceVersion(s.Version) {
		return Source{Manifests: s.Manifests}
	}
	return Source{Version: s.Version}
}

// Change is what the engine is asked to do: apply a Release, or else remove some installs in order.
type Change struct {
	Release   *release.Release
	Uninstall []release.ID
	Findings  finding.List
	// Adopt picks the unmarked objects that may be taken over without --adopt.
	Adopt func(live *unstructured.Unstructured) bool
	// Leftovers is what istioctl made and is no longer wanted.
	Leftovers  []release.Ref
	DeleteCRDs bool
	// Adopted is the Helm releases to archive once the Release is in place.
	Adopted []release.ID
}

// Plan hands the change to the engine, on top of the user's own decisions.
func (c *Change) Plan(ctx context.Context, e *engine.Engine, request engine.Request) (*engine.Change, error) {
	request.Findings = slices.Concat(request.Findings, c.Findings)
	request.Leftovers, request.DeleteCRDs = c.Leftovers, request.DeleteCRDs || c.DeleteCRDs
	if request.Adopt == nil {
		request.Adopt = c.Adopt
	}
	if c.Release == nil {
		return e.PlanUninstall(ctx, request, c.Uninstall...)
	}
	return e.Plan(ctx, request, c.Release)
}

// Setup is an IstioOperator merged over the charts that it is for.
type Setup struct {
	Charts *charts.Set
	Config *iop.Config
	// Findings may block. Whoever goes on must enforce them first.
	Findings finding.List

	request  *iop.Request
	renderer *render.Renderer
	helm     fromHelm
}

// Configure finds the charts for a request, merges it and validates it.
func (in *Installer) Configure(ctx context.Context, request *iop.Request, source Source) (*Setup, error) {
	set, err := in.Find(ctx, request, source)
	if err != nil {
		return nil, err
	}
	config, findings, err := request.Merge(set.FS, in.detected())
	if err != nil {
		return nil, err
	}
	return &Setup{Charts: set, Config: config, Findings: findings, request: request, renderer: render.New(set.FS, in.kubernetes())}, nil
}

// Find returns the charts that the flags name, else those that the request
// names, else the installed version's, else the default version's.
func (in *Installer) Find(ctx context.Context, request *iop.Request, source Source) (*charts.Set, error) {
	if source.Manifests == "" {
		source.Manifests = request.ChartsPath()
	}
	if source == (Source{}) && in.Mesh != nil {
		source = in.Mesh.installedSource(request.Target()).again()
	}
	return in.Charts.Find(ctx, source.Manifests, source.Version)
}

func (in *Installer) detected() iop.Detected {
	return iop.Detected{GKE: !in.IgnoreGKE && strings.Contains(in.kubernetes(), "-gke")}
}

func (in *Installer) kubernetes() string {
	if in.Mesh == nil {
		return ""
	}
	return in.Mesh.cluster.Version
}

// Render returns the six components, and adds to the Setup's findings.
func (s *Setup) Render(ctx context.Context) ([]render.Component, error) {
	components, findings, err := s.renderer.Components(ctx, s.Config)
	s.Findings = append(s.Findings, findings...)
	return components, err
}

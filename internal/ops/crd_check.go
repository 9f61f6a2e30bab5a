package ops

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// CRDCheckRequest asks what the CRDs of a source would do to stored objects.
type CRDCheckRequest struct {
	Source
	// From, if it is set, is an older source to compare with in place of the cluster, and FromVersion its version.
	From, FromVersion string
	Waivers           finding.Waivers
}

// CRDCheck is the verdict on some CRDs.
type CRDCheck struct {
	CRDs     []string     `json:"crds"`
	Findings finding.List `json:"findings"`
	Problems bool         `json:"-"`
}

// CheckCRDs writes nothing.
func (c *Client) CheckCRDs(ctx context.Context, r CRDCheckRequest) (*CRDCheck, error) {
	next, err := c.crdsOf(ctx, r.Source)
	if err != nil {
		return nil, err
	}
	var findings finding.List
	if older := r.Source; r.From == "" {
		findings, err = c.checkAgainstCluster(ctx, next)
	} else {
		older.Location, older.Version = r.From, r.FromVersion
		var old map[string]*versions.CRD
		old, err = c.crdsOf(ctx, older)
		findings = check.CompareAll(old, next)
	}
	if err != nil {
		return nil, err
	}
	for i, f := range findings {
		if f.Code == check.ValueDropped {
			findings[i] = f.WithFix("Move or clear the value first, or accept the loss with %s. The upgrade itself will then ask for a backup.", f.Code.Allow(path.Base(f.Object)))
		}
	}
	verdict := &CRDCheck{CRDs: orEmpty(slices.Sorted(maps.Keys(next)))}
	verdict.Findings, verdict.Problems = excuse(findings, r.Waivers)
	return verdict, nil
}

// crdsOf returns the CRDs of a source, by name.
func (c *Client) crdsOf(ctx context.Context, s Source) (map[string]*versions.CRD, error) {
	s.NoDeps, s.OnlyCRDs, s.SkipCRDs = true, false, false
	result, err := c.load(ctx, s)
	if err != nil {
		return nil, err
	}
	// What would stop an install matters here only if it leaves nothing to check.
	if len(result.Releases) == 0 {
		return nil, &finding.Refusal{Findings: result.Findings}
	}
	crds := map[string]*versions.CRD{}
	for _, component := range result.Root().Components {
		for _, object := range component.Objects {
			if !release.RefOf(object.Manifest).IsCRD() {
				continue
			}
			crd, err := versions.FromUnstructured(object.Manifest)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.Location, err)
			}
			crds[crd.Name] = crd
		}
	}
	if len(crds) == 0 {
		c.notify("%s has no CRDs.", s.Location)
	}
	return crds, nil
}

func (c *Client) checkAgainstCluster(ctx context.Context, crds map[string]*versions.CRD) (finding.List, error) {
	client, err := c.config.Connect()
	if err != nil {
		return nil, remedy.Add(err, "To compare two releases with no cluster, pass %s.", remedy.From.Is("OLD"))
	}
	var (
		mu       sync.Mutex
		findings finding.List
	)
	err = kube.EachOf(ctx, objects.MaxSweeps, slices.Collect(maps.Values(crds)), func(ctx context.Context, next *versions.CRD) error {
		live, err := migrate.Get(ctx, client, next.Name)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		next, overridden := versions.ApplyOverrides(live, next)
		verdict, err := migrate.Scan(ctx, client, live, next)
		mu.Lock()
		defer mu.Unlock()
		findings = slices.Concat(findings, overridden, verdict)
		return err
	})
	return findings, err
}

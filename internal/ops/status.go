package ops

import (
	"context"
	"slices"
	"time"

	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// outlookTimeout keeps a catalog that is out of reach from delaying the rest of a status.
const outlookTimeout = 30 * time.Second

// InstallStatus is how an install stands.
type InstallStatus struct {
	Install
	Health  Health `json:"health"`
	Healthy bool   `json:"healthy"`
	Ready   bool   `json:"ready"`
	Drifted bool   `json:"drifted"`
	// UpgradeBlocked means that a newer version cannot be reached or would be refused. Findings says why.
	UpgradeBlocked bool `json:"upgradeBlocked"`
	// Upgrades is the versions that an upgrade would pass through.
	Upgrades     []string        `json:"upgrades"`
	NeededBy     []release.ID    `json:"neededBy,omitempty"`
	Objects      []*ObjectStatus `json:"objects"`
	Certificates []certs.Issued  `json:"certificates,omitempty"`
	Findings     finding.List    `json:"findings"`
	// Advice is the next step, if that was asked for and there is one.
	Advice remedy.Remedy `json:"-"`

	// upgradable means that an upgrade exists, and has passed its preview.
	upgradable bool
	// unattended means that OLM is installed and its controller runs nowhere.
	unattended bool
	// manager is how the object that manages it stands, if there is one.
	manager doctor.ManagerState
	// awaited is the missing objects that it leaves to someone else.
	awaited []release.Ref
}

func statusOf(status *engine.Status) *InstallStatus {
	return &InstallStatus{
		Install:      installOf(status.Record),
		Ready:        status.Ready(),
		Drifted:      status.Drifted(),
		Upgrades:     []string{},
		Objects:      orEmpty(status.Objects),
		Certificates: status.Certificates,
		Findings:     orEmpty(status.Findings),
		awaited:      doctor.Awaited(status),
	}
}

// StatusRequest names an install, and the catalogs in which to look for upgrades in place of its own.
type StatusRequest struct {
	release.ID
	Catalogs []string
	// Advise asks for the next step, which takes a preview.
	Advise bool
}

// Status compares an install with the cluster and its catalogs. It only reads.
func (c *Cluster) Status(ctx context.Context, r StatusRequest) (*InstallStatus, error) {
	found, err := c.engine.Status(ctx, r.ID)
	if err != nil {
		return nil, c.suggestInstall(ctx, r.ID, err)
	}
	l, err := c.loader(ctx, r.Namespace)
	if err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, outlookTimeout)
	defer cancel()
	s, previewer := statusOf(found), c.previewer(&previews{loaded: l})
	s.lookAhead(bounded, previewer, l.Loader, found.Release, r.Catalogs)
	if s.conclude(); r.Advise {
		s.Advice = s.nextStep(ctx, previewer)
	}
	for _, other := range l.Installed {
		if slices.Contains(other.DependsOn, r.ID) {
			s.NeededBy = append(s.NeededBy, other.ID)
		}
	}
	return s, ctx.Err()
}

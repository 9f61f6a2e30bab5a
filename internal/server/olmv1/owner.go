package olmv1

import (
	"slices"
	"sync"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// installedElsewhere names the owner of a package that an extension wants.
func installedElsewhere(e *extension, owner release.Info) finding.List {
	if owner.Manager == nil {
		return finding.List{InstalledElsewhere.On(owner.Package, "it was installed from the command line, as %s", owner.ID).
			WithFix("This installs once that is gone: %s", owner.UninstallCommand())}
	}
	handle := owner.Manager.Handle()
	f := InstalledElsewhere.On(owner.Package, "%s has it", handle)
	if handle.Kind == v1alpha1.SubscriptionKind {
		return finding.List{f.WithFix("To move it to OLM v1 as it runs, let a migration write this extension: %s && %s",
			release.Kubectl("delete", model.ExtensionRef(e)), remedy.Davit("olm", "migrate", handle.Name).In(handle.Namespace))}
	}
	return finding.List{f.WithFix("This installs once that is gone: %s", owner.UninstallCommand())}
}

// claims is the first installs that are planned and not yet on record, so that
// of two extensions that come together, only one gets a package.
type claims struct {
	mu  sync.Mutex
	all map[release.ID]release.Info
}

// take claims a package for the namespaces that an install watches, unless another has it for any of them.
func (c *claims) take(e *extension, wanted release.Info, installed []release.Info) finding.List {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, claimed := range c.all {
		installed = append(installed, claimed)
	}
	for _, other := range installed {
		if other.ID != wanted.ID && other.Package == wanted.Package && (len(wanted.Watch) == 0 || slices.ContainsFunc(wanted.Watch, other.Serves)) {
			return installedElsewhere(e, other)
		}
	}
	if c.all == nil {
		c.all = map[release.ID]release.Info{}
	}
	c.all[wanted.ID] = wanted
	return nil
}

func (c *claims) drop(id release.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.all, id)
}

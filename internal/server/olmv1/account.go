package olmv1

import (
	"context"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/rights"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/server/catalogs"
)

// withMissingRights returns a change's findings with all that its account lacks. Dry runs
// alone would name one right an object, and none for what needs an object that is yet to be made.
func (p *pass) withMissingRights(ctx context.Context, change *engine.Change, account release.ID) (finding.List, error) {
	cluster, err := p.Kube.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	planned := change.Plans[0]
	needs := append(rights.ToInstall(planned.Release, cluster), rights.ToPrune(planned.Record.Inventory, planned.Inventory, cluster)...)
	missing, err := engine.MissingRights(ctx, p.Kube, account, needs)
	if err != nil || len(missing) == 0 {
		return change.Findings, err
	}
	found := slices.DeleteFunc(change.Findings, func(f finding.Finding) bool { return f.Code == plan.Rejected })
	return append(found, missing[0].WithFix("Print the roles that it needs: %s", p.rbacCommand(planned.Release, account))), nil
}

func (p *pass) rbacCommand(rel *release.Release, account release.ID) remedy.Command {
	command := remedy.Davit("render", rel.Package, remedy.Version.Is(rel.Version)).In(rel.Namespace)
	if c := p.store.Get(catalogs.Key{Name: rel.Origin.Catalog}); c != nil {
		command = command.With(remedy.Catalog.Is(c.Image))
	}
	if len(rel.Watch) > 0 {
		command = command.With(remedy.Watch.Is(strings.Join(rel.Watch, ",")))
	}
	return command.With(remedy.InstallerRBAC.Is(account.Name))
}

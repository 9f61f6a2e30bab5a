package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/door/adopt"
	"github.com/davit-k8s/davit/internal/door/istio"
	"github.com/davit-k8s/davit/internal/door/istio/iop"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/release"
)

func (a *app) istioUninstallCommand() *cobra.Command {
	var flags istioFlags
	var change changeFlags
	var purge bool
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove a revision of Istio, or all of it",
		Long: `Remove a revision with its gateways and tags, whether davit or istioctl installed
it. With an IstioOperator that has a name, remove only what that one made. CRDs
stay unless --purge is given. It is refused while pods use the revision, or while
a tag points at it and another revision remains.`,
		Example: `  davit istio uninstall --revision 1-29

  # Everything, once the mesh's configuration is saved
  davit istio uninstall --purge --backup istio-config.yaml`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			request, warnings, err := a.istioRequest(cmd, &flags)
			if err != nil {
				return err
			}
			target := request.Target()
			chosen := flags.revision != "" || len(flags.files) > 0 || target.Revision != iop.DefaultRevision
			if !chosen && !purge {
				return usagef("say what to remove: --revision REVISION, -f FILE or --purge\nAn installation with no revision is --revision default.")
			}
			if empty := request.EmptyFiles(); len(empty) > 0 && !purge {
				return fmt.Errorf("%s is empty, so it does not say what to remove\nCheck the step that wrote it, or give --revision in its place", empty[0])
			}
			if chosen && purge {
				a.log.Printf("--purge removes every revision in every namespace, whatever else is named.\n")
			}
			printFindings(a.log, warnings)
			return a.change(&change, func(c *changer) error {
				return c.removeIstio(ctx, func() error {
					return c.changeIstio(ctx, func(door *istio.Door) (*istio.Change, error) {
						if purge {
							return door.Mesh.Purge(ctx)
						}
						return door.Mesh.Uninstall(ctx, target)
					})
				})
			})
		},
	}
	flags.add(cmd.Flags())
	change.add(cmd)
	addIstioYesFlag(cmd, &change)
	cmd.Flags().BoolVar(&purge, "purge", false, "Remove every revision and the CRDs; refused while these have objects, unless --backup is given")
	cmd.Flags().Lookup("force").Usage = "Accepted for istioctl's sake; use -y and --allow"
	acceptFlags(cmd, map[string]string{"verbose": "v"})
	return cmd
}

// removeIstio runs a removal, and clears the locks of one that was killed. An
// install whose record has gone is in no plan, so nothing else would.
func (c *changer) removeIstio(ctx context.Context, remove func() error) error {
	c.beforeApply = func() error { return c.clearIstioLocks(ctx) }
	err := remove()
	if errors.As(err, new(istio.AbsentError)) && !c.flags.dryRun {
		return cmp.Or(c.clearIstioLocks(ctx), err)
	}
	return err
}

func (c *changer) clearIstioLocks(ctx context.Context) error {
	var printing sync.Mutex
	return c.engine.ClearLocks(ctx, istio.InstallWord, func(holder string) {
		printing.Lock()
		defer printing.Unlock()
		c.log.Printf("Waiting to see whether another run has stopped, and left its lock: %s\n", holder)
	})
}

// planUninstall sends one of Istio's installs through its door, whose guards
// must hold whichever command removes it.
func (c *changer) planUninstall(ctx context.Context, request engine.Request, id release.ID) (*engine.Change, error) {
	change, err := c.engine.PlanUninstall(ctx, request, id)
	if err != nil {
		return nil, err
	}
	if !removesIstio(change) {
		return change, nil
	}
	mesh, err := istio.Survey(ctx, c.client, c.engine)
	if err != nil {
		return nil, err
	}
	c.beforeApply = func() error { return c.clearIstioLocks(ctx) }
	removal, err := mesh.UninstallByID(ctx, id)
	if err != nil {
		return nil, err
	}
	return removal.Plan(ctx, c.engine, request)
}

// removesIstio goes by the objects' marks where the record is lost.
func removesIstio(change *engine.Change) bool {
	p := change.Plans[0]
	if latest := p.Record.Latest(); latest != nil && latest.Info.Origin.Format != "" {
		return latest.Info.Origin.Format == release.FormatIstio
	}
	for _, live := range p.Live {
		if live != nil && istio.Made(live) {
			return true
		}
	}
	return false
}

// planRollback holds a return to an earlier revision of Istio or of OLM to the guards of their own commands.
func (c *changer) planRollback(ctx context.Context, request engine.Request, id release.ID, revision int) (*engine.Change, error) {
	change, err := c.engine.PlanRollback(ctx, request, id, revision)
	if err == nil && change.Plans[0].Release.Origin.Format == release.FormatOLM {
		if found, err := adopt.Guard(ctx, c.client); err != nil || found != nil {
			return nil, cmp.Or(err, found.Err())
		}
	}
	if err != nil || change.Plans[0].Release.Origin.Format != release.FormatIstio {
		return change, err
	}
	mesh, err := istio.Survey(ctx, c.client, c.engine)
	if err != nil {
		return nil, err
	}
	findings, err := mesh.CheckRollback(ctx, change.Plans[0].Release)
	if err != nil || len(findings) == 0 {
		return change, err
	}
	request.Findings = append(request.Findings, findings...)
	return c.engine.PlanRollback(ctx, request, id, revision)
}

package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/door/olminstall"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

var errNoOLM = errors.New("davit's OLM is not installed in this cluster, or has no record there\nInstall it with: davit olm install\n" +
	"If kubectl or a GitOps tool applied it, check it with: davit doctor")

func (a *app) olmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "olm",
		Short: "Run davit in a cluster, in the place of the Operator Lifecycle Manager",
		Example: `  davit olm install
  davit olm status`,
	}
	cmd.AddCommand(a.olmInstallCommand(), a.olmStatusCommand(), a.olmUninstallCommand(), a.olmManifestsCommand(), a.olmAdoptCommand(), a.olmMigrateCommand(), a.olmConvertCommand())
	return cmd
}

func (a *app) olmUninstallCommand() *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the controller and the package server, and leave the operators running",
		Long: `Remove the controller, the package server and the default catalog. Operators keep
running, and OLM's CRDs stay with their objects, so that a later install carries
on. davit's finalizers are cleared, and the plan names each certificate that
will no longer be renewed.`,
		Example: "  davit olm uninstall",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.change(&flags, func(c *changer) error { return c.uninstallOLM(cmd.Context(), flags.engineRequest(nil)) })
		},
	}
	flags.add(cmd)
	return cmd
}

// isOLM reports whether an install is davit's own, whose removal must clear the controller's finalizers too.
func (c *changer) isOLM(ctx context.Context, id release.ID) bool {
	if id != olminstall.ID() {
		return false
	}
	// A killed uninstall may have left only finalizers. A record that cannot be read fails either kind.
	r, err := c.engine.Record(ctx, id)
	return errors.Is(err, engine.ErrNotInstalled) || err == nil && r.Latest() != nil && r.Latest().Info.Origin.Format == release.FormatOLM
}

func (c *changer) uninstallOLM(ctx context.Context, request engine.Request) error {
	held, err := olminstall.Finalized(ctx, c.client)
	if err != nil {
		return err
	}
	if request.DeleteCRDs && len(held) > 0 {
		return olminstall.RefuseToDeleteCRDs(held).Err()
	}
	findings, err := olminstall.Consequences(ctx, c.engine)
	if err != nil {
		return err
	}
	for _, object := range held {
		findings = append(findings, olminstall.FinalizerCleared.On(object.String(),
			"loses davit's finalizer, so deleting it will leave some of the operator's objects behind"))
	}
	request.Findings = findings
	err = c.carryOut(ctx, func() (*engine.Change, error) { return c.engine.PlanUninstall(ctx, request, olminstall.ID()) })
	if errors.Is(err, engine.ErrNotInstalled) {
		if len(held) == 0 {
			return errNoOLM
		}
		// An earlier run was stopped before its last step, or the manifests were applied and deleted by other means.
		c.report(findings)
		if c.result.Status = changePlanned; c.flags.dryRun {
			return nil
		}
		err = c.confirm(ctx, c.flags.yes, "Clear the finalizers?")
	}
	if err != nil || c.flags.dryRun {
		return err
	}
	cleared, err := olminstall.ClearFinalizers(ctx, c.client)
	if err == nil && cleared > 0 {
		c.result.Status = changeApplied
		c.text().Printf("Cleared the finalizer of %s.\n", prose.Count(cleared, "object"))
	}
	return err
}

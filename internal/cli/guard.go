package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

func (a *app) guardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "guard",
		Short: "Keep every tool from losing the cluster's custom resources",
		Long: `The guard is an admission webhook. Whoever asks, it refuses to delete a CRD that has
objects, or to change one in a way that would drop or invalidate what they store.`,
		Example: `  davit guard install
  davit guard allow widgets.example.com --allow ValueDropped --backup widgets.jsonl`,
	}
	cmd.AddCommand(a.guardInstallCommand(), a.guardStatusCommand(), a.guardAllowCommand(), a.guardUninstallCommand(), a.guardManifestsCommand(), a.guardServeCommand())
	return cmd
}

// guardFlags say what "guard install" and "guard manifests" render.
type guardFlags struct {
	imageFlags
	settings guard.Options
}

func (f *guardFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.addImage(flags, "the guard")
	flags.StringVar((*string)(&f.settings.Mode), "mode", string(guard.Enforce), "enforce refuses harm; warn only warns, counts and raises events")
	flags.StringSliceVar(&f.settings.Exempt, "exempt", nil, "Leave the CRDs of this API `group` alone; may be repeated")
	flags.BoolVar(&f.settings.PolicyOnly, "policy-only", false, "Run no pod: only refuse to delete any CRD without consent")
	flags.StringVar(&f.settings.URL, "url", "", "Run no pod: the API server finds \"davit guard serve\" at this `URL`")
	completeFlag(cmd, "mode", cobra.FixedCompletions([]string{string(guard.Enforce), string(guard.Warn)}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *guardFlags) request() (_ ops.GuardRequest, err error) {
	r := ops.GuardRequest{Options: f.settings, ImageBuild: f.ImageBuild}
	if r.Image, r.Version, err = f.choose("guard", switchFlag{"--policy-only", r.PolicyOnly}, switchFlag{"--url", r.URL != ""}); err != nil {
		return r, err
	}
	return r, r.Check()
}

func (a *app) guardInstallCommand() *cobra.Command {
	var f guardFlags
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install, upgrade or change the guard",
		Long: `Install the guard in the namespace davit-guard, and wait until the API server
consults its pods or its policy. Run it again, with all the flags that you want, to
upgrade it or to change a setting.`,
		Example: `  davit guard install

  # With no published image and no Docker: make one from this binary
  davit guard install --push-image registry.example.com/tools/davit:dev

  # A gentle start
  davit guard install --mode warn --exempt reports.example.com`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := f.request()
			if err != nil {
				return err
			}
			return a.change(cmd.Context(), &flags, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanGuardInstall(ctx, request, o)
			}})
		},
	}
	f.add(cmd)
	f.addPush(cmd.Flags())
	flags.addForSource(cmd)
	return cmd
}

func (a *app) guardManifestsCommand() *cobra.Command {
	var f guardFlags
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print what guard install would apply",
		Long: `Print the objects of "davit guard install" as a YAML stream, for kubectl or for Git.
It needs no cluster, and the same flags give the same output.`,
		Example: "  davit guard manifests --image registry.example.com/tools/davit:v1 > guard.yaml",
		Args:    exactArgs(),
		RunE: func(*cobra.Command, []string) error {
			request, err := f.request()
			if err != nil {
				return err
			}
			return a.printManifests(a.ops().RenderGuard(request))
		},
	}
	f.add(cmd)
	return cmd
}

func (a *app) guardUninstallCommand() *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use:     "uninstall",
		Short:   "Remove the guard, and the consents that are on CRDs",
		Example: "  davit guard uninstall",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.change(cmd.Context(), &flags, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanGuardUninstall(ctx, o)
			}})
		},
	}
	flags.addForInstalls(cmd)
	return cmd
}

func (a *app) guardAllowCommand() *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "allow CRD...",
		Short: "Save a CRD's objects, and let a refused change through for an hour",
		Long: `Let any tool make the kind of change that --allow names, to these very CRDs, for an
hour. It needs --backup, which saves the objects first, unless there are none or they
cannot be read. It replaces any earlier consent, and works while the guard is down.`,
		Example: `  # Let a field be dropped, or the CRD be deleted
  davit guard allow widgets.example.com --allow ValueDropped --backup widgets.jsonl
  davit guard allow widgets.example.com --allow CRDHasObjects --backup widgets.jsonl`,
		Args:              someArgs("CRD"),
		ValidArgsFunction: a.completeCRDs(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.change(cmd.Context(), &flags, operation{
				show: printCRDChanges, question: "Allow?",
				done: func(p *ops.Plan) string {
					return fmt.Sprintf("The guard lets that through for the next hour, for %s.", prose.Count(len(p.Changes), "CRD"))
				},
				plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
					return c.PlanConsent(ctx, args, o)
				},
			})
		},
	}
	flags.addForCRDs(cmd, time.Minute)
	return cmd
}

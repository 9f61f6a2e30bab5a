package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/door/adopt"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/sandbox"
)

// verdictPatience is how long an adoption waits for the new controller to read the catalogs.
const verdictPatience = 2 * time.Minute

type olmAdoptFlags struct {
	reviewFlags
	own  olmFlags
	undo bool
}

func (a *app) olmAdoptCommand() *cobra.Command {
	var f olmAdoptFlags
	cmd := &cobra.Command{
		Use:   "adopt [--undo]",
		Short: "Take a cluster over from upstream OLM, v0 or v1, or hand it back",
		Long: `Stop upstream OLM's controllers, record each operator as it runs, and install
davit's controller in their place. No operator is changed: each upgrade, retry or
revert that davit would make, and each account that lacks rights, is listed and
held until "davit approve". The flags for the image and for registries are those
of "davit olm install".

If the command is stopped, run it again. Later runs list what is still held.`,
		Example: `  davit olm adopt --image registry.example.com/tools/davit:v1 --dry-run
  davit olm adopt --image registry.example.com/tools/davit:v1
  davit olm adopt --undo`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.recordNamespace != "" {
				return errOtherRecords
			}
			if f.undo {
				return a.undoAdoption(cmd.Context(), &f)
			}
			return a.adoptOLM(cmd.Context(), &f)
		},
	}
	f.own.addServers(cmd.Flags())
	f.own.addPush(cmd.Flags())
	f.add(cmd, 10*time.Minute)
	cmd.Flags().BoolVar(&f.undo, "undo", false, "Hand the cluster back to upstream OLM")
	return cmd
}

func (a *app) adoptOLM(ctx context.Context, f *olmAdoptFlags) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	c := &changer{app: a, client: client}
	own := func() (*release.Release, error) {
		if !f.own.noController && !f.dryRun && sandbox.Is(ctx, client.Metadata) {
			return nil, errSandboxHasNoPods
		}
		// The cluster keeps the catalogs and the groups that it has.
		f.own.NoDefaultCatalog, f.own.NoDefaultGroup = true, true
		options, err := f.own.options(&a.pull)
		if err != nil {
			return nil, err
		}
		rel, err := c.ownRelease(ctx, &f.own, options)
		if err != nil {
			return nil, err
		}
		// The adoption's engine rewrites nothing, since operators are recorded as they are.
		return a.pull.settings.Rules().Release(rel), nil
	}
	plan, err := adopt.New(ctx, c.client, own, finding.Waivers(f.allow))
	if err != nil {
		return err
	}
	change := adoption(plan, f)
	change.question, change.done = "Adopt?", "Adopted. To hand the cluster back: davit olm adopt --undo"
	if f.own.noController {
		change.done += "\nNo pod runs the controller. Start it with: davit controller"
	}
	takeSteps := change.run
	change.run = func(ctx context.Context, progress *activity) (finding.List, error) {
		if c.beforeApply != nil {
			if err := c.beforeApply(); err != nil {
				return nil, err
			}
		}
		if _, err := takeSteps(ctx, progress); err != nil {
			return nil, err
		}
		if !f.own.noController {
			progress.report("wait for the controller to look for upgrades", 0, 0)
			bounded, cancel := context.WithTimeout(ctx, verdictPatience)
			defer cancel()
			adopt.AwaitVerdicts(bounded, c.client)
		}
		held, err := adopt.Held(ctx, c.client)
		return slices.DeleteFunc(held, func(f finding.Finding) bool { return slices.Contains(change.Findings, f) }), err
	}
	return a.perform(ctx, c.client, &f.reviewFlags, change)
}

func (a *app) undoAdoption(ctx context.Context, f *olmAdoptFlags) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	plan, err := adopt.Undo(ctx, client)
	if err != nil {
		return err
	}
	change := adoption(plan, f)
	change.question, change.done = "Hand back?", "Handed back to upstream OLM."
	return a.perform(ctx, client, &f.reviewFlags, change)
}

func adoption(plan *adopt.Plan, f *olmAdoptFlags) *procedure {
	return &procedure{
		Plan: plan, Findings: plan.Findings.Sorted().Waive(finding.Waivers(f.allow), false), identity: plan, pending: len(plan.Steps) > 0,
		show: func(w *term.Writer) {
			operators := term.NewTable("API", "NAMESPACE", "PACKAGE", "VERSION", "OBJECTS")
			for _, o := range plan.Operators {
				operators.Row(o.API, o.Namespace, o.Name, cmp.Or(o.Version, "not installed"), strconv.Itoa(o.Objects))
			}
			if len(plan.Operators) > 0 {
				w.Table(operators)
				w.Printf("\n")
			}
			if len(plan.Steps) > 0 {
				w.Table(stepTable(plan.Steps))
				w.Printf("\n")
			}
		},
		run: func(ctx context.Context, progress *activity) (finding.List, error) {
			return nil, plan.Run(ctx, progress.step)
		},
	}
}

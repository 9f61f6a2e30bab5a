package cli

import (
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
)

// dependencyKept is raised by uninstall.
var dependencyKept = finding.Define(finding.Definition{
	Code: "DependencyKept", Severity: finding.Note,
	Meaning: "A dependency is an install of its own, and stays when its dependent is removed.",
})

func (a *app) uninstallCommand() *cobra.Command {
	var flags changeFlags
	var deleteCRDs bool
	cmd := &cobra.Command{
		Use:   "uninstall NAME",
		Short: "Remove an install, and keep its users' data",
		Long: `Remove an install's objects and its record. CRDs with their objects, namespaces
and volume claims stay, as do its dependencies, and the plan lists them. An
install that another depends on is refused.`,
		Example: `  davit uninstall etcd -n data

  # Its CRDs too, once their objects are saved
  davit uninstall etcd -n data --delete-crds --backup etcd-objects.yaml`,
		Args:              exactArgs("NAME"),
		ValidArgsFunction: a.completeInstalls,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			id, err := a.installID(args[0])
			if err != nil {
				return err
			}
			request := flags.engineRequest(nil)
			request.DeleteCRDs = deleteCRDs
			return a.change(&flags, func(c *changer) error {
				if c.isOLM(ctx, id) {
					return c.uninstallOLM(ctx, request)
				}
				return c.carryOut(ctx, func() (*engine.Change, error) {
					change, err := c.planUninstall(ctx, request, id)
					if err != nil {
						return nil, suggestInstall(ctx, c.engine, id, err)
					}
					change.Findings = append(change.Findings, keptDependencies(change.Plans[0].Record)...)
					return change, nil
				})
			})
		},
	}
	flags.addForRecord(cmd)
	cmd.Flags().BoolVar(&deleteCRDs, "delete-crds", false, "Delete its CRDs too; refused while they have objects, unless --backup is given")
	return cmd
}

func keptDependencies(r *record.Record) finding.List {
	var kept finding.List
	if latest := r.Latest(); latest != nil {
		for _, id := range latest.Info.DependsOn {
			kept = append(kept, dependencyKept.On(id.String(), "is not removed with %s", r.Install.Name).
				WithFix("If nothing else uses it: davit uninstall %s -n %s", id.Name, id.Namespace))
		}
	}
	return kept
}

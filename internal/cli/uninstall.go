package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/helmrecord"
)

// dependencyKept is raised by uninstall.
var dependencyKept = finding.Define(finding.Definition{
	Code: "DependencyKept", Severity: finding.Note,
	Meaning: "A dependency is an install of its own, and stays when its dependent is removed.",
})

func (a *app) uninstallCommand() *cobra.Command {
	var flags changeFlags
	var deleteCRDs, keepObjects, toHelm bool
	cmd := &cobra.Command{
		Use:   "uninstall NAME",
		Short: "Remove an install, and keep its users' data",
		Long: `Remove an install's objects and its record. CRDs with their objects, namespaces
and volume claims stay, as do its dependencies, and the plan lists them. An
install that another depends on is refused.

With --keep-objects or --to-helm no object is deleted, no hook runs and no pod
restarts: only davit's marks and its record go.`,
		Example: `  davit uninstall etcd -n data

  # Its CRDs too, once their objects are saved
  davit uninstall etcd -n data --delete-crds --backup etcd-objects.yaml

  # Leave a chart running, as a Helm release
  davit uninstall cert-manager -n cert-manager --to-helm`,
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
				if keepObjects || toHelm {
					return c.disown(ctx, request, id, toHelm)
				}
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
	cmd.Flags().BoolVar(&keepObjects, "keep-objects", false, "Forget the install, and leave its objects running with no owner")
	cmd.Flags().BoolVar(&toHelm, "to-helm", false, "Forget the install, and leave each of its charts running as a Helm release")
	cmd.MarkFlagsMutuallyExclusive("delete-crds", "keep-objects", "to-helm")
	return cmd
}

// disown is the uninstall that leaves the objects running.
func (c *changer) disown(ctx context.Context, request engine.Request, id release.ID, toHelm bool) error {
	if request.Backup != "" {
		return usagef("--backup would have nothing to save: with --keep-objects and --to-helm nothing is deleted")
	}
	var helm *engine.Helm
	if toHelm {
		helm = &engine.Helm{
			Describe: func(ctx context.Context, rel *release.Release) (finding.List, error) {
				loader, err := c.loader(ctx, c.engine, c.client, id.Namespace)
				if err != nil {
					return nil, err
				}
				return loader.Describe(ctx, rel)
			},
			Records: func(ctx context.Context, revisions []release.HelmRevision) ([]*unstructured.Unstructured, finding.List, error) {
				return helmrecord.Records(ctx, c.client, revisions)
			},
		}
	}
	return c.carryOut(ctx, func() (*engine.Change, error) {
		change, err := c.engine.PlanDisown(ctx, request, id, helm)
		return change, suggestInstall(ctx, c.engine, id, err)
	})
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

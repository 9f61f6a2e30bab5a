package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/istio"
	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) istioTagCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tag",
		Short: "Manage revision tags",
		Long: `A tag is a second name for a revision. Namespaces that are labelled with the tag
follow it when it moves. The tag "default" also serves istio-injection=enabled,
and validates Istio's configuration.`,
		Example: "  davit istio tag set default --revision 1-30 --overwrite",
	}
	cmd.AddCommand(a.istioTagSetCommand(), a.istioTagGenerateCommand(), a.istioTagListCommand(), a.istioTagRemoveCommand())
	return cmd
}

func addTagFlags(cmd *cobra.Command, r *istio.TagRequest) {
	flags := cmd.Flags()
	addIstioSourceFlags(flags, &r.Source)
	flags.StringVarP(&r.Revision, "revision", "r", "", "The revision that the tag points at (required)")
	flags.BoolVar(&r.Overwrite, "overwrite", false, "Move a tag that exists, or take a name that a revision has")
	flags.StringVar(&r.WebhookName, "webhook-name", "", "The name of the tag's MutatingWebhookConfiguration")
	flags.BoolVar(&r.AutoInject, "auto-inject-namespaces", false, "With the tag default, inject in namespaces that have no label")
}

func (a *app) completeTagRequest(cmd *cobra.Command, r *istio.TagRequest, tag string) (err error) {
	if r.Revision == "" {
		return usagef("--revision is missing\nAn installation with no revision is --revision default.")
	}
	r.Tag = tag
	r.Namespace, err = a.istioNamespace(cmd)
	return errors.Join(err, checkName("tag", tag))
}

func (a *app) istioTagSetCommand() *cobra.Command {
	var request istio.TagRequest
	var change changeFlags
	cmd := &cobra.Command{
		Use:     "set TAG",
		Short:   "Make a tag, or move it to another revision",
		Example: "  davit istio tag set prod --revision 1-30 --overwrite",
		Args:    exactArgs("TAG"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.completeTagRequest(cmd, &request, args[0]); err != nil {
				return err
			}
			return a.change(cmd.Context(), &change, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanIstioTag(ctx, request, o)
			}})
		},
	}
	addTagFlags(cmd, &request)
	change.addForSource(cmd)
	addIstioYesFlag(cmd, &change)
	return cmd
}

func (a *app) istioTagGenerateCommand() *cobra.Command {
	var request istio.TagRequest
	cmd := &cobra.Command{
		Use:     "generate TAG",
		Short:   "Print the objects of a tag",
		Example: "  davit istio tag generate prod --revision 1-30 > tag.yaml",
		Args:    exactArgs("TAG"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.completeTagRequest(cmd, &request, args[0]); err != nil {
				return err
			}
			cluster, err := a.cluster()
			if err != nil {
				return err
			}
			return a.printIstioManifests(cluster.RenderIstioTag(cmd.Context(), request))
		},
	}
	addTagFlags(cmd, &request)
	acceptFlags(cmd, map[string]string{"skip-confirmation": "y"})
	return cmd
}

func (a *app) istioTagListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Aliases: []string{"show"},
		Short:   "List the tags, with their revisions and the namespaces that use them",
		Example: "  davit istio tag list -o json",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, err := a.cluster()
			if err != nil {
				return err
			}
			tags, err := cluster.IstioTags(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(tags, func(w *term.Writer) {
				if len(tags) == 0 {
					a.log.Printf("There are no tags. To make one: %s istio tag set TAG --revision REVISION\n", a.self)
					return
				}
				table := term.NewTable("TAG", "REVISION", "NAMESPACES")
				for _, tag := range tags {
					table.Row(tag.Tag, tag.Revision, strings.Join(tag.Namespaces, ","))
				}
				w.Table(table)
			})
		},
	}
}

func (a *app) istioTagRemoveCommand() *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use:     "remove TAG",
		Aliases: []string{"delete"},
		Short:   "Remove a tag",
		Example: "  davit istio tag remove prod",
		Args:    exactArgs("TAG"),
		RunE: func(cmd *cobra.Command, args []string) error {
			namespace, err := a.istioNamespace(cmd)
			if err := errors.Join(err, checkName("tag", args[0])); err != nil {
				return err
			}
			return a.change(cmd.Context(), &flags, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanIstioTagRemoval(ctx, args[0], namespace, o)
			}})
		},
	}
	flags.addForInstalls(cmd)
	addIstioYesFlag(cmd, &flags)
	return cmd
}

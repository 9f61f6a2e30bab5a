package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

type catalogGraphFlags struct {
	catalogs                   []string
	channel, format, installed string
}

func (a *app) catalogGraphCommand() *cobra.Command {
	var flags catalogGraphFlags
	formats := []string{"text", "mermaid", "dot"}
	cmd := &cobra.Command{
		Use:   "graph PACKAGE",
		Short: "Draw a package's upgrade graph",
		Long: `Draw each channel's versions and the edges between them, and mark heads and
stranded versions. If a cluster is configured, the package's installs are marked
too, each with the fewest hops to the head of its channel.`,
		Example: `  davit catalog graph kuadrant-operator
  davit catalog graph kuadrant-operator --catalog ./catalog --installed 0.10.0
  davit catalog graph kuadrant-operator --format dot | dot -Tsvg > upgrades.svg`,
		Args:              exactArgs("PACKAGE"),
		ValidArgsFunction: a.completePackages(&flags.catalogs),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !slices.Contains(formats, flags.format) {
				return usagef("--format is one of %s", strings.Join(formats, ", "))
			}
			if flags.format != "text" && a.output != outputText {
				return usagef("give either --format or --output")
			}
			return a.drawGraph(cmd.Context(), args[0], &flags)
		},
	}
	addCatalogFlag(cmd, &flags.catalogs)
	cmd.Flags().StringVar(&flags.channel, "channel", "", "Draw only this channel")
	cmd.Flags().StringVar(&flags.format, "format", "text", "Draw as text, mermaid or dot")
	cmd.Flags().StringVar(&flags.installed, "installed", "", "Show the way from this `version`, and look for no installs")
	completeFlag(cmd, "format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) drawGraph(ctx context.Context, name string, flags *catalogGraphFlags) error {
	var from *semver.Version
	if flags.installed != "" {
		version, err := semver.ParseTolerant(flags.installed)
		if err != nil {
			return usagef("--installed needs one version, such as 1.2.3")
		}
		from = &version
	}
	g, err := a.ops().Graph(ctx, ops.PackageRequest{Name: name, Channel: flags.channel, Catalogs: flags.catalogs}, from)
	if err != nil {
		return a.packageError(err)
	}
	printCatalogFindings(a.log, a.worded(g.Findings))
	return a.print(g, func(w *term.Writer) {
		switch flags.format {
		case "mermaid":
			w.Printf("%s", g.Mermaid())
		case "dot":
			w.Printf("%s", g.DOT())
		default:
			for i, c := range g.Channels {
				if i > 0 {
					w.Printf("\n")
				}
				printChannel(w, c)
			}
		}
	})
}

func printChannel(w *term.Writer, c *ops.Channel) {
	// An edge may name a bundle that the channel lacks, and so has no version.
	versionOf := func(name string) string {
		if v := c.Version(name); v != nil {
			return v.Version
		}
		return prose.Printable(name)
	}
	w.Printf("Channel %s\n", term.Bold.Of(prose.Printable(c.Title())))
	table := term.NewTable("VERSION", "STATUS", "REPLACES", "SKIP RANGE", "SKIPS")
	table.Indent, table.Compact, table.Clip = "  ", true, true
	for i, lanes := range c.Lanes() {
		v, style := c.Versions[i], term.Plain
		if v.Stranded {
			style = term.Red
		} else if c.IsInstalled(v) {
			style = term.Green
		}
		skips := make([]string, len(v.Skips))
		for i, name := range v.Skips {
			skips[i] = versionOf(name)
		}
		table.Row(style.Of(lanes+" "+v.Version), style.Of(strings.Join(c.Marks(v), ", ")), versionOf(v.Replaces), v.SkipRange, strings.Join(skips, ", "))
	}
	w.Table(table)
	for _, install := range c.Installs {
		way := install.Version
		for _, hop := range install.Path {
			way += fmt.Sprintf(" → %s (%s)", versionOf(hop.To), hop.Kind)
		}
		if install.Stranded {
			way += " is stranded: no edges lead to " + c.Tip.Version
		} else if len(install.Path) == 0 {
			way += " is the head"
		}
		w.Paragraph("  ", cmp.Or(install.Name, "Installed")+": "+prose.Printable(way))
	}
}

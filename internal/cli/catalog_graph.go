package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/graph"
)

// installsTimeout is short because a graph is worth having without the cluster.
const installsTimeout = 10 * time.Second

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
			if _, err := semver.ParseTolerant(flags.installed); err != nil && flags.installed != "" {
				return usagef("--installed needs one version, such as 1.2.3")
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
	choice, _, _, err := a.preferred(ctx, flags.catalogs, name, flags.channel, "")
	if err != nil {
		return err
	}
	p := choice.Package
	printCatalogFindings(a.log, p.Findings)
	g := graph.New(p)
	if flags.installed == "" {
		if err := a.markInstalls(ctx, g, p.DefaultChannel); err != nil && !errors.Is(err, errNoCluster) {
			a.log.Printf("Installs are not shown, because the cluster could not be read: %v\n", err)
		}
	}
	g.Channels = slices.DeleteFunc(g.Channels, func(c *graph.Channel) bool { return flags.channel != "" && c.Name != flags.channel })
	if version, err := semver.ParseTolerant(flags.installed); err == nil {
		supposed := &catalog.Bundle{Name: p.Name + ".v" + version.String(), Version: version}
		if i := slices.IndexFunc(p.Bundles, func(b *catalog.Bundle) bool { return b.Version.String() == version.String() }); i >= 0 {
			supposed = p.Bundles[i]
		}
		for _, c := range g.Channels {
			c.AddInstall("", supposed)
		}
	}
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

func (a *app) markInstalls(ctx context.Context, g *graph.Graph, defaultChannel string) error {
	e, _, err := a.engine()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, installsTimeout)
	defer cancel()
	records, unreadable, err := e.List(ctx)
	for _, r := range records {
		info := cmp.Or(r.Working(), r.Latest()).Info
		version, err := semver.ParseTolerant(info.Version)
		if info.Package != g.Package || err != nil {
			continue
		}
		channel := cmp.Or(info.Origin.Channel, defaultChannel)
		if c := g.Channel(channel); c != nil {
			c.AddInstall(r.Install.String(), &catalog.Bundle{Name: info.Origin.Bundle, Version: version})
		} else {
			a.log.Printf("%s is at %s in channel %s, which the catalog lacks.\n", r.Install, info.Version, graph.Plain(channel))
		}
	}
	for _, err := range unreadable {
		printFindings(a.log, finding.List{record.Unreadable.On("", "%v", err)})
	}
	return err
}

func printChannel(w *term.Writer, c *graph.Channel) {
	// An edge may name a bundle that the channel lacks, and so has no version.
	versionOf := func(name string) string {
		if v := c.Version(name); v != nil {
			return v.Version
		}
		return graph.Plain(name)
	}
	w.Printf("Channel %s\n", term.Bold.Of(graph.Plain(c.Title())))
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
		w.Paragraph("  ", cmp.Or(install.Name, "Installed")+": "+graph.Plain(way))
	}
}

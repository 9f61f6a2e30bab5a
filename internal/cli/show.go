package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// showOutput is a package, and the version of it that is preferred or was asked for.
type showOutput struct {
	Name    string `json:"name"`
	Catalog string `json:"catalog"`
	catalog.Blurb
	Deprecation    string        `json:"deprecation,omitempty"`
	DefaultChannel string        `json:"defaultChannel"`
	Channels       []showChannel `json:"channels"`

	Version        string   `json:"version"`
	Channel        string   `json:"channel"`
	Bundle         string   `json:"bundle"`
	Image          string   `json:"image,omitempty"`
	InstallModes   []string `json:"installModes,omitempty"`
	MinKubeVersion string   `json:"minKubeVersion,omitempty"`
	Provides       []string `json:"provides"`
	Needs          []string `json:"needs"`

	Findings finding.List `json:"findings,omitempty"`
}

type showChannel struct {
	Name        string `json:"name"`
	Deprecation string `json:"deprecation,omitempty"`
	// Versions is newest first.
	Versions []showVersion `json:"versions"`
}

type showVersion struct {
	Version string `json:"version"`
	catalog.Entry
	Deprecation string `json:"deprecation,omitempty"`
}

func (a *app) showCommand() *cobra.Command {
	var (
		catalogs         []string
		channel, version string
	)
	cmd := &cobra.Command{
		Use:   "show PACKAGE",
		Short: "Describe a package: its channels, versions and dependencies",
		Long: `Describe a package's channels and versions, and what one version provides and
needs: the one that install prefers, or that --channel and --version choose.
With -o, each version comes with its upgrade edges.`,
		Example: `  davit show kuadrant-operator
  davit show kuadrant-operator --version 0.10.0 -o yaml`,
		Args:              exactArgs("PACKAGE"),
		ValidArgsFunction: a.completePackages(&catalogs),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := resolve.CheckVersion(version); err != nil {
				return usageError{err}
			}
			return a.show(cmd.Context(), catalogs, args[0], channel, version)
		},
	}
	addCatalogFlag(cmd, &catalogs)
	cmd.Flags().StringVar(&channel, "channel", "", "Describe the newest version of this channel")
	cmd.Flags().StringVar(&version, "version", "", "Describe this version, or the newest in this range")
	return cmd
}

// preferred returns the version of a package that install would choose, and its catalog.
func (a *app) preferred(ctx context.Context, named []string, name, channel, version string) (*resolve.Choice, catalog.Catalog, finding.List, error) {
	catalogs, err := a.openCatalogs(ctx, named)
	if err != nil {
		return nil, nil, nil, err
	}
	req := resolve.Request{Package: name, Version: version}
	if channel != "" {
		req.Channels = []string{channel}
	}
	for _, c := range catalogs {
		req.Catalogs = append(req.Catalogs, c)
	}
	choice, findings, err := resolve.Preferred(ctx, req)
	if err != nil {
		return nil, nil, nil, err
	}
	if choice == nil {
		// Nothing was to be written, so this is a failure and not a refusal.
		printCatalogFindings(a.log, slices.DeleteFunc(slices.Clone(findings), finding.Finding.Blocks))
		first := findings.Blocking()[0]
		return nil, nil, nil, fmt.Errorf("%s\n%s", term.OneLine(first.Cause), term.OneLine(first.Fix))
	}
	return choice, catalogs[choice.Catalog], findings, nil
}

func (a *app) show(ctx context.Context, named []string, name, channel, version string) error {
	choice, from, findings, err := a.preferred(ctx, named, name, channel, version)
	if err != nil {
		return err
	}
	result, err := describePackage(ctx, from, choice)
	if err != nil {
		return err
	}
	result.Findings = findings.Sorted()
	printFindings(a.log, result.Findings)
	return a.print(result, result.print)
}

func describePackage(ctx context.Context, c catalog.Catalog, choice *resolve.Choice) (*showOutput, error) {
	p, b := choice.Package, choice.Bundle
	details, err := c.Details(ctx, b)
	if err != nil {
		return nil, err
	}
	out := &showOutput{
		Name: p.Name, Catalog: c.Name(), Blurb: details.Blurb(), Deprecation: p.Deprecation, DefaultChannel: p.DefaultChannel,
		Version: b.Version.String(), Channel: choice.Channel, Bundle: b.Name, Image: b.Image,
		MinKubeVersion: details.MinKubeVersion, Provides: []string{}, Needs: orEmpty(choice.Needs),
	}
	out.Description = cmp.Or(out.Description, p.Description)
	for _, mode := range details.InstallModes {
		if mode.Supported {
			out.InstallModes = append(out.InstallModes, string(mode.Type))
		}
	}
	for _, offer := range catalog.Offers(b.Properties) {
		out.Provides = append(out.Provides, offer.String())
	}
	for _, channel := range p.Channels {
		entries := map[string]catalog.Entry{}
		for _, e := range channel.Entries {
			entries[e.Name] = e
		}
		shown := showChannel{Name: channel.Name, Deprecation: channel.Deprecation}
		for _, b := range p.BundlesOf(channel) {
			shown.Versions = append(shown.Versions, showVersion{b.Version.String(), entries[b.Name], b.Deprecation})
		}
		out.Channels = append(out.Channels, shown)
	}
	return out, nil
}

func (s *showOutput) print(w *term.Writer) {
	facts := term.NewTable()
	fact := func(label string, values ...string) {
		for _, value := range values {
			if value != "" {
				facts.Row(label, value)
				label = ""
			}
		}
	}
	fact("Package:", s.Name)
	fact("Title:", s.DisplayName)
	fact("Provider:", s.Provider)
	fact("Catalog:", s.Catalog)
	fact("Version:", s.Version+" (channel "+s.Channel+")")
	fact("Image:", s.Image)
	fact("Install modes:", strings.Join(s.InstallModes, ", "))
	if s.MinKubeVersion != "" {
		fact("Kubernetes:", s.MinKubeVersion+" or later")
	}
	fact("Provides:", s.Provides...)
	fact("Needs:", s.Needs...)
	w.Table(facts)
	if s.Description != "" {
		w.Printf("\n")
		w.Paragraph("", s.Description)
	}

	channels := term.NewTable("CHANNEL", "VERSIONS")
	channels.Clip = true
	for _, c := range s.Channels {
		versions := make([]string, len(c.Versions))
		for i, v := range c.Versions {
			versions[i] = v.Version + markedIf(v.Deprecation != "", "deprecated")
		}
		channels.Row(c.Name+markedIf(c.Name == s.DefaultChannel, "default")+markedIf(c.Deprecation != "", "deprecated"), strings.Join(versions, ", "))
	}
	w.Printf("\n")
	w.Table(channels)
}

func markedIf(applies bool, word string) string {
	if !applies {
		return ""
	}
	return " (" + word + ")"
}

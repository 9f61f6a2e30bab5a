package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) showCommand() *cobra.Command {
	var request ops.PackageRequest
	cmd := &cobra.Command{
		Use:   "show PACKAGE",
		Short: "Describe a package: its channels, versions and dependencies",
		Long: `Describe a package's channels and versions, and what one version provides and
needs: the one that install prefers, or that --channel and --version choose.
With -o, each version comes with its upgrade edges.`,
		Example: `  davit show kuadrant-operator
  davit show kuadrant-operator --version 0.10.0 -o yaml`,
		Args:              exactArgs("PACKAGE"),
		ValidArgsFunction: a.completePackages(&request.Catalogs),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Name = args[0]
			result, err := a.ops().Show(cmd.Context(), request)
			if err != nil {
				return a.packageError(err)
			}
			result.Findings = a.worded(result.Findings)
			printFindings(a.log, result.Findings)
			return a.print(result, func(w *term.Writer) { printPackage(w, result) })
		},
	}
	addCatalogFlag(cmd, &request.Catalogs)
	cmd.Flags().StringVar(&request.Channel, "channel", "", "Describe the newest version of this channel")
	cmd.Flags().StringVar(&request.Version, "version", "", "Describe this version, or the newest in this range")
	return cmd
}

// packageError keeps a name from a catalog on its line, if the error is that no package fits.
func (a *app) packageError(err error) error {
	missing, ok := errors.AsType[*ops.NoPackageError](err)
	if !ok {
		return err
	}
	findings := a.worded(missing.Findings)
	first := findings.Blocking()[0]
	printCatalogFindings(a.log, slices.DeleteFunc(findings, finding.Finding.Blocks))
	return fmt.Errorf("%s\n%s", term.OneLine(first.Cause), term.OneLine(first.Fix))
}

func printPackage(w *term.Writer, s *ops.Package) {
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

package cli

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/istio"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) istioProfileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "profile",
		Short:   "List, print and compare Istio's profiles",
		Example: "  davit istio profile diff default demo",
	}
	cmd.AddCommand(a.istioProfileListCommand(), a.istioProfileDumpCommand(), a.istioProfileDiffCommand())
	return cmd
}

func (a *app) istioProfileListCommand() *cobra.Command {
	var source istio.Source
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the profiles",
		Example: "  davit istio profile list --version 1.29.6",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			names, err := a.ops().IstioProfiles(cmd.Context(), source)
			if err != nil {
				return err
			}
			return a.print(names, func(w *term.Writer) {
				for _, name := range names {
					w.Printf("%s\n", name)
				}
			})
		},
	}
	addIstioSourceFlags(cmd.Flags(), &source)
	return cmd
}

func (a *app) istioProfileDumpCommand() *cobra.Command {
	var flags istioFlags
	var part string
	cmd := &cobra.Command{
		Use:     "dump [PROFILE]",
		Short:   "Print a profile as an IstioOperator, with any files and flags merged over it",
		Example: "  davit istio profile dump demo --config-path components.egressGateways",
		Args:    exactArgs("[PROFILE]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			profile, err := a.istioProfile(cmd, &flags, strings.Join(args, ""))
			if err != nil {
				return err
			}
			result, err := profile.Part(part)
			if err != nil {
				return err
			}
			return a.encode(result)
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().StringVarP(&part, "config-path", "p", "", "Print only this part of the spec")
	return cmd
}

func (a *app) istioProfileDiffCommand() *cobra.Command {
	var flags istioFlags
	cmd := &cobra.Command{
		Use:     "diff PROFILE|FILE PROFILE|FILE",
		Short:   "Show where two profiles or IstioOperator files differ",
		Example: "  davit istio profile diff default istio.yaml",
		Args:    exactArgs("the first PROFILE or FILE", "the second PROFILE or FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			from, err := a.istioProfile(cmd, &flags, args[0])
			if err != nil {
				return err
			}
			to, err := a.istioProfile(cmd, &flags, args[1])
			if err != nil {
				return err
			}
			differences := slices.DeleteFunc(iop.Diff(from.Config, to.Config), func(d iop.Difference) bool { return d.Path == "profile" })
			return a.print(orEmpty(differences), func(w *term.Writer) {
				if len(differences) == 0 {
					w.Printf("They are the same.\n")
					return
				}
				table := term.NewTable("PATH", args[0], args[1])
				for _, d := range differences {
					table.Row(d.Path, istioValueCell(d.From), istioValueCell(d.To))
				}
				w.Table(table)
			})
		},
	}
	addIstioSourceFlags(cmd.Flags(), &flags.Source)
	return cmd
}

func istioValueCell(value any) any {
	text, err := json.Marshal(value)
	if value == nil || err != nil {
		return term.Faint.Of("unset")
	}
	return string(text)
}

func (a *app) istioProfile(cmd *cobra.Command, flags *istioFlags, name string) (*ops.IstioProfile, error) {
	request, err := a.istioRequest(cmd, flags)
	if err != nil {
		return nil, err
	}
	profile, err := a.ops().IstioProfile(cmd.Context(), name, request)
	if err == nil {
		a.warn(profile.Findings)
	}
	return profile, err
}

package cli

import (
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/finding"
)

// waiversFlag is --allow.
type waiversFlag finding.Waivers

func (f *waiversFlag) add(cmd *cobra.Command) {
	cmd.Flags().Var(f, "allow", "Go ahead despite one blocking finding: `CODE[:OBJECT]`; repeatable")
	completeFlag(cmd, "allow", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		var codes []string
		for _, d := range finding.Definitions() {
			if d.Severity == finding.Blocking && !d.Final {
				codes = append(codes, string(d.Code))
			}
		}
		return codes, cobra.ShellCompDirectiveNoFileComp
	})
}

func (f *waiversFlag) String() string { return "" }
func (f *waiversFlag) Type() string   { return "stringArray" }

func (f *waiversFlag) Set(text string) error {
	waiver, err := finding.ParseWaiver(text)
	if err == nil {
		*f = append(*f, waiver)
	}
	return err
}

// waive is for a command that takes no backup. It adds a warning for each waiver that has no effect.
func (f *waiversFlag) waive(findings finding.List) finding.List {
	waivers := finding.Waivers(*f)
	return append(findings.Waive(waivers, false), waivers.Unused(findings)...)
}

// excuse is waive for a check, and says whether problems remain. A check writes
// nothing, so a waiver needs no backup, and it also covers a warning.
func (f *waiversFlag) excuse(findings finding.List) (sorted finding.List, problems bool) {
	waivers := finding.Waivers(*f)
	for i, found := range findings {
		findings[i].Waived = found.Severity != finding.Note && waivers.Cover(found)
	}
	return orEmpty(append(findings, waivers.Unused(findings)...).Sorted()), findings.HasProblems()
}

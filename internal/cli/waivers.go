package cli

import (
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/finding"
)

// waiversFlag is --allow.
type waiversFlag finding.Waivers

func addAllowFlag(cmd *cobra.Command, waivers *finding.Waivers) {
	cmd.Flags().Var((*waiversFlag)(waivers), "allow", "Go ahead despite one blocking finding: `CODE[:OBJECT]`; repeatable")
	completeFlag(cmd, "allow", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		var codes []string
		for _, d := range finding.Definitions() {
			if d.Severity == finding.Blocking && !d.Unwaivable {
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

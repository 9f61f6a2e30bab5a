package cli

import (
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/ops"
)

// explainAll is the value of an --explain that has no path of its own.
const explainAll = "."

func addExplainFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "explain", "", "Show which layer, file and line set each value at or below a `PATH`, and what it overrode")
	cmd.Flags().Lookup("explain").NoOptDefVal = explainAll
}

func explainedPath(flag string) string {
	if flag == explainAll {
		return ""
	}
	return flag
}

// printExplanation prints what an operation returns, unless that is an error.
func (a *app) printExplanation(e *ops.Explanation, err error) error {
	if err != nil {
		return err
	}
	if a.warn(e.Findings); a.output != outputText {
		err = a.encode(e.Values)
	} else {
		err = e.WriteText(a.out)
	}
	if err == nil && e.Findings.Err() != nil {
		return errProblems
	}
	return err
}

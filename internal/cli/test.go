package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

type testFlags struct {
	filters []string
	logs    bool
	ops.Options
}

// testOutput is what -o prints for a run of tests.
type testOutput struct {
	release.ID
	Status   ops.TestStatus   `json:"status"`
	Tests    []ops.TestResult `json:"tests"`
	Findings finding.List     `json:"findings"`
	Error    string           `json:"error,omitempty"`
}

func (a *app) testCommand() *cobra.Command {
	var f testFlags
	cmd := &cobra.Command{
		Use:   "test NAME",
		Short: "Run the tests of an installed chart",
		Long: `Run a chart's test hooks from the install's record, in the order of their
weights, until one fails. The charts of a stack are tested side by side. The
exit status is 1 if a test fails.`,
		Example: `  davit test podinfo -n web

  # One test, with what it prints
  davit test podinfo -n web --filter name=podinfo-grpc --logs`,
		Args:              exactArgs("NAME"),
		ValidArgsFunction: a.completeInstalls,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.test(cmd.Context(), args[0], &f) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.filters, "filter", nil, "Run only the test `name=NAME`, or leave out !name=NAME; repeatable")
	flags.BoolVar(&f.logs, "logs", false, "Print the logs of the tests' pods")
	flags.DurationVar(&f.Timeout, "timeout", 10*time.Minute, "How long all the tests may take; 0 means no limit")
	flags.StringVar(&f.Backup, "backup", "", "Export to this `file` the objects whose data a waived finding would lose")
	addAllowFlag(cmd, &f.Waivers)
	return cmd
}

// filter reads --filter, which is spelt as in Helm.
func (f *testFlags) filter() (ops.TestFilter, error) {
	var filter ops.TestFilter
	for _, text := range f.filters {
		switch key, name, _ := strings.Cut(text, "="); {
		case key == "name" && name != "":
			filter.Only = append(filter.Only, name)
		case key == "!name" && name != "":
			filter.Except = append(filter.Except, name)
		default:
			return filter, usagef("%q is not a filter\nWrite name=NAME, or !name=NAME to leave a test out.", text)
		}
	}
	return filter, nil
}

func (a *app) test(ctx context.Context, name string, f *testFlags) error {
	filter, err := f.filter()
	if err != nil {
		return err
	}
	if f.Timeout < 0 {
		return usagef("--timeout cannot be negative")
	}
	id, err := a.installID(name)
	if err != nil {
		return err
	}
	cluster, err := a.cluster()
	if err != nil {
		return err
	}
	next := ops.Planner(func(ctx context.Context) (*ops.Plan, error) {
		return cluster.PlanTests(ctx, ops.TestRequest{ID: id, Filter: filter, Logs: f.logs}, f.Options)
	})
	for {
		plan, err := next(ctx)
		if err != nil {
			return err
		}
		if err := plan.Findings.Err(); err != nil {
			return err
		}
		result, err := a.apply(ctx, cluster, plan)
		if next = result.Next; next == nil {
			return a.reportTests(testOutput{ID: id, Tests: orEmpty(result.Tests), Findings: orEmpty(a.worded(plan.Findings))}, len(f.filters) > 0, err)
		}
	}
}

func (a *app) reportTests(out testOutput, filtered bool, failure error) error {
	out.Status = ops.TestPassed
	if failure != nil {
		out.Status, out.Error = ops.TestFailed, a.explain(failure)
	}
	err := a.print(out, func(w *term.Writer) {
		printFindings(w, out.Findings)
		switch {
		case len(out.Tests) > 0:
			printTests(w, out.Tests)
		case filtered:
			w.Printf("No test of %s is left by the filter.\n", out.Name)
		default:
			w.Printf("%s has no tests.\n", out.Name)
		}
	})
	if failure == nil {
		return err
	}
	return remedy.Add(failure, "Fix the cause and run it again; --logs shows what the tests print.")
}

func printTests(w *term.Writer, tests []ops.TestResult) {
	styles := map[ops.TestStatus]term.Style{ops.TestPassed: term.Green, ops.TestFailed: term.Red, ops.TestSkipped: term.Faint}
	several := slices.ContainsFunc(tests, func(test ops.TestResult) bool { return test.Component != tests[0].Component })
	table := term.NewTable("RESULT", "COMPONENT", "KIND", "NAME", "NOTE")
	table.Compact = true
	passed := 0
	for _, test := range tests {
		printLogs(w, test.Ref, test.Logs)
		if !several {
			test.Component = ""
		}
		if test.Status == ops.TestPassed {
			passed++
		}
		table.Row(styles[test.Status].Of(string(test.Status)), test.Component, test.Kind, test.Name, term.Faint.Of(test.Message))
	}
	w.Table(table)
	w.Printf("%d of %s passed.\n", passed, prose.Count(len(tests), "test"))
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/apply"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

type testFlags struct {
	filters []string
	logs    bool
	timeout time.Duration
	allow   waiversFlag
	backup  string
}

// testOutput is what -o prints for a run of tests.
type testOutput struct {
	release.ID
	Status   engine.TestStatus   `json:"status"`
	Tests    []engine.TestResult `json:"tests"`
	Findings finding.List        `json:"findings"`
	Error    string              `json:"error,omitempty"`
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
	flags.DurationVar(&f.timeout, "timeout", 10*time.Minute, "How long all the tests may take; 0 means no limit")
	flags.StringVar(&f.backup, "backup", "", "Export to this `file` the objects whose data a waived finding would lose")
	f.allow.add(cmd)
	return cmd
}

// filter reads --filter, which is spelt as in Helm.
func (f *testFlags) filter() (plan.TestFilter, error) {
	var filter plan.TestFilter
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
	if f.timeout < 0 {
		return usagef("--timeout cannot be negative")
	}
	id, err := a.installID(name)
	if err != nil {
		return err
	}
	e, _, err := a.engine()
	if err != nil {
		return err
	}
	request := engine.Request{Options: plan.Options{Waivers: finding.Waivers(f.allow), Backup: f.backup}}
	const maxAttempts = 5
	for attempt := 1; ; attempt++ {
		change, err := e.PlanTests(ctx, request, id, filter, f.logs)
		if err != nil {
			return suggestInstall(ctx, e, id, err)
		}
		if err := change.Findings.Err(); err != nil {
			return err
		}
		progress := startProgress(a.log, change.Plans)
		results, err := e.Test(ctx, change, f.timeout, func(event apply.Event) {
			// Logs are part of the result.
			if event.Kind != apply.Logged {
				progress.report(event)
			}
		})
		progress.stop()
		if !errors.Is(err, engine.ErrStale) || attempt == maxAttempts {
			return a.reportTests(testOutput{ID: id, Tests: orEmpty(results), Findings: change.Findings}, len(f.filters) > 0, err)
		}
	}
}

func (a *app) reportTests(out testOutput, filtered bool, failure error) error {
	out.Status = engine.TestPassed
	if failure != nil {
		out.Status, out.Error = engine.TestFailed, failure.Error()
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
	// Not wrapped: a refusal met on the way must not read as a run that wrote nothing.
	return fmt.Errorf("%s\nMend the cause and run it again; --logs shows what the tests print.", failure.Error())
}

func printTests(w *term.Writer, tests []engine.TestResult) {
	styles := map[engine.TestStatus]term.Style{engine.TestPassed: term.Green, engine.TestFailed: term.Red, engine.TestSkipped: term.Faint}
	several := slices.ContainsFunc(tests, func(test engine.TestResult) bool { return test.Component != tests[0].Component })
	table := term.NewTable("RESULT", "COMPONENT", "KIND", "NAME", "NOTE")
	table.Compact = true
	passed := 0
	for _, test := range tests {
		printLogs(w, test.Ref, test.Logs)
		if !several {
			test.Component = ""
		}
		if test.Status == engine.TestPassed {
			passed++
		}
		table.Row(styles[test.Status].Of(string(test.Status)), test.Component, test.Kind, test.Name, term.Faint.Of(test.Message))
	}
	w.Table(table)
	w.Printf("%d of %s passed.\n", passed, prose.Count(len(tests), "test"))
}

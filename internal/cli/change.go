package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/source"
)

// changeFlags are the flags of every command that plans and applies.
type changeFlags struct {
	reviewFlags
	diff, noWait                      bool
	adopt, rollbackOnFailure, noHooks bool
}

func (f *changeFlags) add(cmd *cobra.Command) {
	f.reviewFlags.add(cmd, 10*time.Minute)
	flags := cmd.Flags()
	flags.BoolVar(&f.diff, "diff", false, "Show the fields that change")
	flags.StringVar(&f.backup, "backup", "", "Export to this `file` the objects whose data a waived finding would lose")
	flags.BoolVar(&f.noWait, "no-wait", false, "Do not wait for what is applied to become ready")
}

// addForInstall is add for commands that bring new objects.
func (f *changeFlags) addForInstall(cmd *cobra.Command) {
	f.add(cmd)
	cmd.Flags().BoolVar(&f.adopt, "adopt", false, "Take over objects that exist and that davit did not install, and a Helm release with its values")
	cmd.Flags().BoolVar(&f.rollbackOnFailure, "rollback-on-failure", false, "If the run fails, restore the last revision that worked")
}

// addForRecord is add for commands that work from an install's record, with no source.
func (f *changeFlags) addForRecord(cmd *cobra.Command) {
	f.add(cmd)
	cmd.Flags().BoolVar(&f.noHooks, "no-hooks", false, "Leave out a chart's hooks, such as one that keeps failing")
}

func (f *changeFlags) check() error {
	if f.noWait && f.rollbackOnFailure {
		return usagef("--rollback-on-failure must wait to see a failure, so it cannot go with --no-wait")
	}
	return f.reviewFlags.check()
}

// engineRequest returns the user's decisions, with what the command has found out itself.
func (f *changeFlags) engineRequest(findings finding.List) engine.Request {
	request := engine.Request{
		Options:  plan.Options{Waivers: finding.Waivers(f.allow), Backup: f.backup, NoWait: f.noWait, NoHooks: f.noHooks},
		Findings: findings,
	}
	if f.adopt {
		request.Adopt = func(*unstructured.Unstructured) bool { return true }
	}
	return request
}

// engine returns the engine, and the client under it. It makes no request.
func (a *app) engine() (*engine.Engine, *kube.Client, error) {
	if a.recordNamespace != "" {
		if err := checkName("namespace for records", a.recordNamespace); err != nil {
			return nil, nil, err
		}
	}
	client, err := a.client()
	if err != nil {
		return nil, nil, err
	}
	return engine.New(client, a.recordNamespace).Mirrored(a.pull.settings.Rules()), client, nil
}

// changer takes a command through its changes, and gathers what -o prints at the end.
type changer struct {
	*app
	flags  *changeFlags
	engine *engine.Engine
	client *kube.Client
	result changeOutput
	// loaded is what the plan in hand was made from, if that is a source.
	loaded *source.Result
	// beforeApply, if it is set, runs once a plan is confirmed.
	beforeApply func() error
}

// change runs a command that changes installs. do calls carryOut once for each plan.
func (a *app) change(flags *changeFlags, do func(*changer) error) error {
	if err := flags.check(); err != nil {
		return err
	}
	limitHeapGrowth(changeHeapGrowth)
	c := &changer{app: a, flags: flags, result: newChangeOutput()}
	var err error
	if c.engine, c.client, err = a.engine(); err != nil {
		return err
	}
	err = do(c)
	if refusal := new(finding.Refusal); errors.As(err, &refusal) {
		err = c.refuse(refusal.Findings)
	}
	if err == nil && flags.exitCode && c.result.Status == changePlanned {
		err = errPending
	} else if err != nil && c.result.Status != changeRefused {
		c.result.Status, c.result.Error = changeFailed, err.Error()
	}
	if a.output != outputText {
		if printErr := a.encode(c.result); printErr != nil {
			return printErr
		}
	}
	return err
}

// carryOut plans, shows the plan, confirms it, applies it and says what came of
// it. If another run gets in first, it starts again by calling propose.
func (c *changer) carryOut(ctx context.Context, propose func() (*engine.Change, error)) error {
	const maxAttempts = 5
	for attempt := 1; ; attempt++ {
		c.log.Live(term.Faint.Of("Planning…"))
		change, err := propose()
		c.log.Live()
		if err != nil {
			return err
		}
		before := c.result
		if err = c.review(ctx, change); err != nil || c.flags.dryRun {
			return err
		}
		if err = c.apply(ctx, change); !errors.Is(err, engine.ErrStale) || attempt == maxAttempts {
			return err
		}
		c.log.Printf("Another run changed the install first. Planning again.\n")
		c.result = before
		c.client.Forget()
	}
}

// text is where results for people go. Under -o they are only context for a question.
func (c *changer) text() *term.Writer {
	switch {
	case c.output == outputText:
		return c.out
	case !c.flags.yes && !c.flags.dryRun && term.IsTerminal(c.streams.In):
		return c.log
	}
	return term.NewWriter(io.Discard)
}

// review shows a change, and returns nil if it may go ahead.
func (c *changer) review(ctx context.Context, change *engine.Change) error {
	if first := c.result.Digest == ""; first {
		c.result.Digest = change.Digest
		change.Findings = append(change.Findings, c.flags.unexpected(change.Digest)...)
	}
	c.result.addPlans(change.Plans, c.flags.diff)
	w, refused := c.text(), change.Findings.Err() != nil
	if !refused || c.flags.dryRun {
		printPlans(w, change.Plans, c.flags.diff)
	}
	if refused {
		return &finding.Refusal{Findings: change.Findings}
	}
	c.report(change.Findings)
	if change.Writes() {
		w.Printf("%s\n", term.Bold.Of(summary(change.Plans)))
	} else if c.flags.dryRun {
		w.Printf("No changes.\n")
	}
	switch {
	case c.flags.dryRun:
		w.Printf("Plan digest: %s\n", change.Digest)
		if change.Writes() {
			c.result.Status = changePlanned
		}
	case change.Writes():
		return c.confirm(ctx, c.flags.yes, "Apply?")
	}
	return nil
}

// report prints the findings that this command has not printed yet.
func (c *changer) report(findings finding.List) {
	fresh := slices.DeleteFunc(findings.Sorted(), func(f finding.Finding) bool { return slices.Contains(c.result.Findings, f) })
	c.result.Findings = append(c.result.Findings, fresh...)
	if len(fresh) > 0 {
		printFindings(c.text(), fresh)
		c.text().Printf("\n")
	}
}

func (c *changer) refuse(findings finding.List) error {
	c.report(findings)
	var codes []string
	for _, f := range findings.Blocking().Sorted() {
		codes = append(codes, string(f.Code))
	}
	written := "Nothing was written."
	if c.result.Status == changeApplied {
		written = "The steps above are in place; nothing of this one was written."
	}
	c.result.Status = changeRefused
	c.log.Printf("%s %s. %s\n", term.Red.Of("Refused:"), strings.Join(slices.Compact(codes), ", "), written)
	return errProblems
}

func (c *changer) apply(ctx context.Context, change *engine.Change) error {
	if c.beforeApply != nil {
		if err := c.beforeApply(); err != nil {
			return err
		}
	}
	progress := startProgress(c.log, change.Plans)
	held, err := c.engine.Apply(ctx, change, engine.ApplyOptions{
		Timeout: c.flags.timeout, RollbackOnFailure: c.flags.rollbackOnFailure, Report: progress.report,
	})
	progress.stop()
	if errors.Is(err, engine.ErrStale) {
		return err
	}
	if err != nil {
		// Not wrapped: a refusal met on the way must not read as a run that wrote nothing.
		return fmt.Errorf("%s\n%s", err.Error(), cmp.Or(afterLostLock(err), "Mend the cause, then run the same command again to carry on"))
	}
	c.report(held)
	if change.Writes() {
		c.result.Status = changeApplied
	}
	printOutcome(c.text(), change, c.flags.noWait)
	if c.loaded != nil && holdsPruning(change, held) {
		// Only Helm's records say what is still to be pruned.
		c.loaded.Adopted = nil
	}
	return c.wrapUp(ctx)
}

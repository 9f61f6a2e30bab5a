package cli

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/ops"
)

// operation is what is particular to one command that changes a cluster.
type operation struct {
	plan func(context.Context, *ops.Cluster, ops.Options) (*ops.Plan, error)
	// offline means that it changes only files.
	offline bool
	// The rest is for a plan that is not about installs. show lays it out, and done says what it has come to.
	show     func(*term.Writer, *ops.Plan)
	question string
	done     func(*ops.Plan) string
}

// changer takes a command through its plans, and gathers what -o prints at the end.
type changer struct {
	*app
	operation
	flags    *changeFlags
	cluster  *ops.Cluster
	document changeDocument
}

// change is the one way in which a command plans, shows, confirms, applies and reports.
func (a *app) change(ctx context.Context, flags *changeFlags, op operation) (err error) {
	if err := flags.check(); err != nil {
		return err
	}
	if op.offline {
		limitHeapGrowth(filesHeapGrowth)
	} else {
		limitHeapGrowth(changeHeapGrowth)
	}
	c := &changer{app: a, operation: op, flags: flags, document: newChangeDocument()}
	if op.offline {
		c.cluster = a.ops().Offline()
	} else if c.cluster, err = a.cluster(); err != nil {
		return err
	}
	next := ops.Planner(func(ctx context.Context) (*ops.Plan, error) { return op.plan(ctx, c.cluster, flags.Options) })
	for next != nil && err == nil {
		next, err = c.step(ctx, next)
	}
	if err == nil && flags.exitCode && c.document.Status == ops.Planned {
		err = errPending
	} else if err != nil && c.document.Status != ops.Refused {
		c.document.Status, c.document.Error = statusFailed, a.explain(err)
	}
	if a.output != outputText {
		return cmp.Or(a.encode(c.document), err)
	}
	return err
}

// step sees one plan through, and returns what plans the next, if there is one.
func (c *changer) step(ctx context.Context, planner ops.Planner) (ops.Planner, error) {
	before := c.document
	plan, err := planner(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.review(ctx, plan); err != nil {
		return nil, err
	}
	result, err := c.apply(ctx, c.cluster, plan)
	c.document.Backup = result.Backup
	if c.report(result.Findings); err != nil {
		return nil, err
	}
	switch result.Status {
	case ops.Refused:
		return nil, c.refuse(slices.Concat(plan.Findings, result.Findings))
	case ops.RolledBack:
		c.document.RolledBack = true
		return nil, result.Cause
	case ops.Stale:
		c.log.Printf("Another run changed the install first. Planning again.\n")
		c.document = before
		return result.Next, nil
	case ops.Planned, ops.Applied:
		c.document.Status = result.Status
	case ops.Unchanged:
	}
	c.conclude(plan, result)
	return result.Next, nil
}

// text is where results for people go. Under -o they are only context for a question.
func (c *changer) text() *term.Writer {
	switch {
	case c.output == outputText:
		return c.out
	case !c.flags.yes && !c.flags.DryRun && term.IsTerminal(c.streams.In):
		return c.log
	}
	return term.NewWriter(io.Discard)
}

// review shows a plan, and asks unless there is nothing to agree to.
func (c *changer) review(ctx context.Context, plan *ops.Plan) error {
	w := c.text()
	if len(plan.Route) > 0 {
		w.Printf("%s %s\n%s\n\n", term.Bold.Of("Route:"), strings.Join(plan.Route, " → "), term.Faint.Of("Each hop is planned once the one before is ready."))
	} else if len(c.document.Route) > 0 {
		w.Printf("\n")
	}
	c.document.add(plan, c.flags.diff)
	if c.show != nil && plan.Digest != "" {
		c.show(w, plan)
	} else if !plan.Refused() || c.flags.DryRun {
		printPlans(w, plan.Installs, c.flags.diff)
	}
	if c.report(plan.Findings); plan.Refused() || !plan.Writes() {
		return nil
	}
	if len(plan.Installs) > 0 {
		w.Printf("%s\n", term.Bold.Of(summary(plan)))
	}
	if c.flags.DryRun {
		return nil
	}
	return c.confirm(ctx, c.flags.yes, cmp.Or(c.question, "Apply?"))
}

// conclude says what a plan has come to.
func (c *changer) conclude(plan *ops.Plan, result *ops.Result) {
	w := c.text()
	switch {
	case !plan.Writes() && (c.flags.DryRun || len(plan.Installs) == 0):
		w.Printf("No changes.\n")
	case c.flags.DryRun:
	case c.done != nil:
		w.Printf("%s\n", c.done(plan))
	default:
		printOutcome(w, plan)
	}
	for _, note := range result.Notes {
		w.Printf("%s\n", note)
	}
	if c.flags.DryRun {
		w.Printf("Plan digest: %s\n", plan.Digest)
	}
}

// report prints the findings that this command has not printed yet.
func (c *changer) report(findings finding.List) {
	fresh := slices.DeleteFunc(c.worded(findings).Sorted(), c.document.Findings.Contains)
	c.document.Findings = append(c.document.Findings, fresh...)
	if len(fresh) > 0 {
		printGrouped(c.text(), fresh)
		c.text().Printf("\n")
	}
}

func (c *changer) refuse(findings finding.List) error {
	var codes []string
	for _, f := range findings.Blocking().Sorted() {
		codes = append(codes, string(f.Code))
	}
	written := "Nothing was written."
	if c.document.Status == ops.Applied {
		written = "The steps above are in place; nothing of this one was written."
	}
	c.document.Status = ops.Refused
	c.log.Printf("%s %s. %s\n", term.Red.Of("Refused:"), strings.Join(slices.Compact(codes), ", "), written)
	return errProblems
}

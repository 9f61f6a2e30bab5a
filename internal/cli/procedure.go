package cli

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
)

func (f *reviewFlags) addCRDBackup(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.backup, "backup", "", "First save the CRD and its objects to this `file`")
}

// procedure is a planned change that is not the engine's, as every such command shows, confirms and runs it.
type procedure struct {
	Plan     any             `json:"plan"`
	Findings finding.List    `json:"findings"`
	Digest   string          `json:"digest"`
	Applied  bool            `json:"applied"`
	Backup   *backup.Summary `json:"backup,omitempty"`
	Error    string          `json:"error,omitempty"`

	// identity is what a review of the plan agrees to.
	identity any
	pending  bool
	// crds are those that --backup saves.
	crds []*versions.CRD
	show func(w *term.Writer)
	// run returns the findings that only doing the work brings out.
	run func(ctx context.Context, progress *activity) (finding.List, error)
	// tidy, if it is set, is called in place of run when nothing is pending.
	tidy           func(ctx context.Context, progress *activity) error
	question, done string
}

// perform takes a change, whose findings have been waived, from plan to report.
func (a *app) perform(ctx context.Context, client *kube.Client, flags *reviewFlags, change *procedure) error {
	if err := change.review(flags); err != nil {
		return err
	}
	w := a.preamble()
	change.show(w)
	if change.Findings.Err() != nil {
		return &finding.Refusal{Findings: change.Findings}
	}
	printFindings(w, change.Findings)
	switch {
	case !change.pending:
		if change.tidy != nil && !flags.dryRun {
			if err := change.tidy(ctx, &activity{log: a.log}); err != nil {
				return err
			}
		}
		return a.print(change, func(w *term.Writer) {
			if w.Printf("No changes.\n"); flags.dryRun {
				w.Printf("Plan digest: %s\n", change.Digest)
			}
		})
	case flags.dryRun:
		err := a.print(change, func(w *term.Writer) { w.Printf("Plan digest: %s\n", change.Digest) })
		if err == nil && flags.exitCode {
			return errPending
		}
		return err
	}
	if err := a.confirm(ctx, flags.yes, change.question); err != nil {
		return err
	}
	if err := a.runProcedure(ctx, client, flags, change); err != nil {
		change.Error = err.Error()
		return errors.Join(err, a.print(change, func(*term.Writer) {}))
	}
	return a.print(change, func(w *term.Writer) { w.Printf("%s\n", change.done) })
}

// review adds the findings that the flags give rise to, and the digest.
func (c *procedure) review(flags *reviewFlags) error {
	if err := flags.check(); err != nil {
		return err
	}
	if flags.backup != "" && c.pending {
		c.Findings = append(c.Findings, backup.Gaps(c.crds...).Waive(finding.Waivers(flags.allow), true)...)
	}
	var waived []string
	for _, f := range c.Findings.Sorted() {
		if f.Waived {
			waived = append(waived, string(f.Code)+":"+f.Object)
		}
	}
	text, err := json.Marshal([]any{c.identity, slices.Compact(waived)})
	if err != nil {
		return err
	}
	sum := sha256.Sum256(text)
	c.Digest = "sha256:" + hex.EncodeToString(sum[:])
	c.Findings = append(c.Findings, finding.Waivers(flags.allow).Unused(c.Findings)...)
	c.Findings = append(c.Findings, flags.unexpected(c.Digest)...)
	c.Findings = orEmpty(c.Findings.Sorted())
	return nil
}

func (a *app) runProcedure(ctx context.Context, client *kube.Client, flags *reviewFlags, change *procedure) error {
	if flags.backup != "" {
		summary, err := a.backUpCRDs(ctx, client, flags.backup, change.crds)
		if err != nil {
			return err
		}
		change.Backup = &summary
		a.log.Printf("%s\n", describeBackup(summary))
	}
	limited := ctx
	if flags.timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, flags.timeout)
		defer cancel()
	}
	later, err := change.run(limited, &activity{log: a.log})
	a.log.Live()
	printFindings(a.log, later)
	if errors.Is(err, context.DeadlineExceeded) && limited.Err() != nil {
		return fmt.Errorf("gave up after %s: %w\nThe same command carries on from here; --timeout gives it longer.", flags.timeout, err)
	}
	change.Findings, change.Applied = append(change.Findings, later...), err == nil
	return err
}

// activity shows what is being done: in place on a terminal, and otherwise
// as a line for each new activity and every few seconds.
type activity struct {
	log *term.Writer

	mu    sync.Mutex
	doing string
	shown time.Time
}

func (p *activity) report(doing string, done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	every := 5 * time.Second
	if p.log.Terminal() {
		every = 100 * time.Millisecond
	}
	if doing == p.doing && time.Since(p.shown) < every && (done != total || total == 0) {
		return
	}
	p.doing, p.shown = doing, time.Now()
	switch {
	case total > 0:
		doing = fmt.Sprintf("%s: %d of %d", doing, done, total)
	case done > 0:
		doing = fmt.Sprintf("%s: %d", doing, done)
	}
	if p.log.Terminal() {
		p.log.Live(term.Plain.Of(doing))
	} else {
		p.log.Printf("%s\n", doing)
	}
}

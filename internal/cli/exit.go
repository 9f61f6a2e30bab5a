package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/remedy"
)

// The exit statuses. Users script against them.
const (
	exitDone     = 0
	exitFailed   = 1
	exitUsage    = 2
	exitFindings = 3
	exitPending  = 4
)

var (
	// errProblems ends a command that has printed findings which are problems.
	errProblems = errors.New("problems were found")
	// errPending ends a dry run that was given --exit-code and found changes.
	errPending = errors.New("changes are pending")

	errNoCluster = remedy.Add(ops.ErrNoCluster, "Set KUBECONFIG or pass --kubeconfig. To try davit without a cluster, run: %s", remedy.Davit("sandbox", "up"))
)

// usageError is a mistake in the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// exit reports a command's error and returns the exit status for it.
func (a *app) exit(ctx context.Context, cmd *cobra.Command, err error) int {
	a.log.Live()
	var refusal *finding.Refusal
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errPending):
		return exitPending
	case errors.Is(err, errProblems):
		return exitFindings
	case !a.started || errors.As(err, new(usageError)) || errors.As(err, new(ops.RequestError)):
		a.printError(err)
		a.log.Printf("Run \"%s --help\" for usage.\n", cmd.CommandPath())
		return exitUsage
	case ctx.Err() != nil:
		a.log.Paragraph("", "\nInterrupted. Run the same command again to carry on from where it stopped.")
		return exitFailed
	case errors.As(err, &refusal):
		a.printRefusal(refusal)
		return exitFindings
	default:
		a.printError(err)
		return exitFailed
	}
}

// explain gives an error's cause, and on further lines its next step.
func (a *app) explain(err error) string {
	text := strings.TrimSpace(remedy.Describe(err, a.wording()))
	switch network := new(net.OpError); {
	case errors.Is(err, kube.ErrLockLost):
		return text + "\nNothing was undone. Run the same command again to carry on; it waits for any run that has the lock."
	case !strings.Contains(text, "\n") && errors.As(err, &network) && network.Op == "dial":
		return text + "\nCheck that the server is up and within reach. For a cluster, check the kubeconfig's context too."
	}
	return text
}

func (a *app) printError(err error) {
	cause, rest, more := strings.Cut(a.explain(err), "\n")
	if a.log.Printf("%s %s\n", term.Red.Of("Error:"), cause); more {
		a.log.Paragraph("  ", rest)
	}
}

// printRefusal is for a command that changes no cluster.
func (a *app) printRefusal(refusal *finding.Refusal) {
	findings := a.worded(refusal.Findings.Sorted())
	printFindings(a.log, findings)
	a.log.Printf("%s Nothing was written.\n", term.Red.Of("Refused."))
	if a.output != outputText {
		if err := a.encode(findingsOutput{Findings: findings}); err != nil {
			a.printError(err)
		}
	}
}

// separateUsageErrors notes when a command's own code begins, because whatever
// cobra rejects before that is wrong usage. It also makes an unknown
// subcommand an error at every level; cobra would print help and succeed.
func (a *app) separateUsageErrors(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.separateUsageErrors(sub)
	}
	run := cmd.RunE
	if run == nil {
		cmd.Args = unknownSubcommand
		run = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.started = true
		if _, err := a.pull.read(); err != nil {
			return err
		}
		return run(cmd, args)
	}
}

func unknownSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("%s has no command %q\nDid you mean %s?", cmd.CommandPath(), args[0], strings.Join(near, " or "))
	}
	return usagef("%s has no command %q", cmd.CommandPath(), args[0])
}

// exactArgs accepts the named arguments. One in brackets may be left out.
func exactArgs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > len(names):
			return usagef("unexpected argument %q\nUsage: %s", args[len(names)], cmd.UseLine())
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return usagef("%s is missing\nUsage: %s", names[len(args)], cmd.UseLine())
		}
		return nil
	}
}

// someArgs accepts one argument or more.
func someArgs(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return exactArgs(name)(cmd, args[:min(len(args), 1)])
	}
}

func checkName(what, name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return usagef("%q is not a valid %s\nUse at most 63 lower-case letters, digits and inner hyphens.", name, what)
	}
	return nil
}

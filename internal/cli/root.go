// Package cli is davit's command line: one file a command, flags in, tables out.
// Results go to standard output; progress, questions and errors to standard error.
package cli

import (
	"context"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/davit-k8s/davit/internal/cli/term"
)

// Streams is what a run reads and writes.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Main runs the process's own command line and returns its exit status.
func Main() int {
	// client-go logs failures that it also returns.
	klog.SetLogger(logr.Discard())
	log.SetFlags(0)
	log.SetOutput(libraryLog{term.NewWriter(os.Stderr)})

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean stop; a second one kills.
	context.AfterFunc(ctx, stop)
	return runAs(ctx, os.Args[0], os.Args[1:], Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
}

// Run runs one command line and returns its exit status. Runs share no state.
func Run(ctx context.Context, args []string, streams Streams) int {
	return runAs(ctx, "davit", args, streams)
}

// runAs is Run for a binary at the given path, whose name may be that of a kubectl plugin.
func runAs(ctx context.Context, program string, args []string, streams Streams) int {
	a := newApp(streams)
	root := a.rootCommand()
	switch strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe") {
	case pluginFile:
		a.speakAsPlugin(root)
	case pluginCompleterFile:
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	// Given nil, cobra would read the process's arguments.
	root.SetArgs(append([]string{}, args...))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		err = a.out.Err()
	}
	return a.exit(ctx, cmd, err)
}

// Commands returns the tree of commands, for checking and generating the manual.
func Commands() *cobra.Command {
	return newApp(Streams{Out: io.Discard, Err: io.Discard}).rootCommand()
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "davit",
		Short: "Install, upgrade and remove Kubernetes operators and add-ons",
		Long: `davit installs, upgrades and removes Kubernetes operators and add-ons, and
never loses their users' data doing it. Every change is shown as a plan first.`,
		Example: `  # See it work on a throwaway control plane
  davit demo

  # Install an operator and what it depends on
  davit install kuadrant-operator -n kuadrant`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.streams.In)
	root.SetOut(a.streams.Out)
	root.SetErr(a.streams.Err)
	a.addGlobalFlags(root)

	addGroup(root, "Install and change:", []*cobra.Command{
		a.installCommand(),
		a.upgradeCommand(),
		a.testCommand(),
		a.rollbackCommand(),
		a.uninstallCommand(),
	})
	addGroup(root, "Look:", []*cobra.Command{
		a.listCommand(),
		a.statusCommand(),
		a.historyCommand(),
		a.renderCommand(),
		a.doctorCommand(),
	})
	addGroup(root, "Browse catalogs:", []*cobra.Command{
		a.searchCommand(),
		a.showCommand(),
		a.catalogCommand(),
		a.mirrorCommand(),
	})
	addGroup(root, "Manage CRDs:", []*cobra.Command{
		a.crdCommand(),
		a.guardCommand(),
	})
	addGroup(root, "Replace other installers:", []*cobra.Command{
		a.istioCommand(),
		a.approveCommand(),
		a.olmCommand(),
		a.controllerCommand(),
		a.packageServerCommand(),
	})
	addGroup(root, "Try it out:", []*cobra.Command{
		a.demoCommand(),
		a.sandboxCommand(),
	})
	root.AddCommand(
		a.versionCommand(),
		a.completionCommand(),
		a.optionsCommand(),
	)
	a.separateUsageErrors(root)
	return root
}

// addGroup adds commands under a heading of the root's help.
func addGroup(root *cobra.Command, title string, commands []*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

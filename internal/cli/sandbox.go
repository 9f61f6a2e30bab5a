package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/sandbox"
)

func (a *app) sandboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a throwaway control plane on this machine",
		Long: `A sandbox is a real etcd and Kubernetes API server on loopback, with real
controllers where the platform has them. It needs neither root nor Docker. No
container runs: a stand-in marks workloads ready. Your kubeconfig is not touched.`,
		Example: `  davit sandbox up
  eval "$(davit sandbox env)"
  davit sandbox down`,
	}
	cmd.AddCommand(a.sandboxUpCommand(), a.sandboxEnvCommand(), a.sandboxDownCommand())
	return cmd
}

func (a *app) sandboxUpCommand() *cobra.Command {
	var foreground, olm, guarded bool
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start the sandbox, unless it is up",
		Long: `Start the sandbox in the background. Its programs are sought in
KUBEBUILDER_ASSETS, on PATH and in davit's cache, and installed there if need be.`,
		Example: "  davit sandbox up\n  davit sandbox up --olm",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.sandboxUp(cmd.Context(), foreground, olm, guarded)
		},
	}
	cmd.Flags().BoolVar(&foreground, "foreground", false, "Stay attached, and stop the sandbox when interrupted")
	cmd.Flags().BoolVar(&olm, "olm", false, "Also serve OLM's APIs, with a catalog of examples")
	cmd.Flags().BoolVar(&guarded, "guard", false, "Also run the guard, which keeps every tool from losing custom resources")
	return cmd
}

func (a *app) sandboxUp(ctx context.Context, foreground, olm, guarded bool) error {
	home := sandbox.UserHome()
	if !foreground {
		upWithout := func(what string) error {
			return remedy.Add(fmt.Errorf("a sandbox without %s is up", what), "Stop it first, which deletes all that it contains: %s", remedy.Davit("sandbox", "down"))
		}
		switch state, err := home.State(ctx); {
		case errors.Is(err, sandbox.ErrDown):
		case err != nil:
			return err
		case olm && !state.OLM:
			return upWithout("OLM")
		case guarded && !state.Guard:
			return upWithout("the guard")
		default:
			return a.printSandbox(state)
		}
	}
	programs, err := home.Locate(ctx, a.log)
	if err != nil {
		return err
	}
	options, args := sandbox.Options{Programs: programs}, []string{"sandbox", "up", "--foreground"}
	if olm {
		options.OLM, args = a.startOLM, append(args, "--olm")
	}
	if guarded {
		options.Guard, args = a.startGuard, append(args, "--guard")
	}
	if foreground {
		return home.Serve(ctx, options, a.printSandbox)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	a.log.Printf("Starting the sandbox\n")
	state, err := home.Up(ctx, exec.CommandContext(context.WithoutCancel(ctx), self, args...))
	if err != nil {
		return err
	}
	return a.printSandbox(state)
}

func (a *app) printSandbox(state sandbox.State) error {
	return a.print(state, func(w *term.Writer) {
		w.Printf("The sandbox is up at %s.\n", state.Server)
		w.Paragraph("", sandboxLimits(state.Controllers))
		if state.OLM {
			w.Paragraph("", "davit serves OLM's APIs in it, with the CatalogSource olm/examples. Start with: kubectl get packagemanifests")
		}
		if state.Guard {
			w.Paragraph("", "The guard judges every change to a CRD in it.")
		}
		w.Printf("\nUse it:   %s\nStop it:  davit sandbox down\n", shells[userShell()].load)
	})
}

// sandboxLimits says what in a sandbox is not real.
func sandboxLimits(controllers bool) string {
	if controllers {
		return "etcd, the API server and its controllers are real. No container runs: a stand-in marks pods ready."
	}
	return "etcd and the API server are real. There is no kube-controller-manager and no container runs: " +
		"a stand-in marks workloads ready, nothing collects garbage, and a deleted namespace never goes."
}

// shell is how one shell sets KUBECONFIG to a quoted path, and how it runs that line.
type shell struct {
	set, load string
	// escapes are pairs of a character and its form within single quotes.
	escapes []string
}

var shells = map[string]shell{
	"sh":         {"export KUBECONFIG='%s'\n", `eval "$(davit sandbox env)"`, []string{`'`, `'\''`}},
	"fish":       {"set -gx KUBECONFIG '%s'\n", "davit sandbox env | source", []string{`'`, `\'`, `\`, `\\`}},
	"powershell": {"$env:KUBECONFIG = '%s'\n", "davit sandbox env | Invoke-Expression", []string{`'`, `''`}},
}

func userShell() string {
	switch login := os.Getenv("SHELL"); {
	case filepath.Base(login) == "fish":
		return "fish"
	case login == "" && runtime.GOOS == "windows":
		return "powershell"
	}
	return "sh"
}

func (a *app) sandboxEnvCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:     "env",
		Short:   "Print the shell command that points davit and kubectl at the sandbox",
		Example: `  eval "$(davit sandbox env)"`,
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			sh, ok := shells[cmp.Or(name, userShell())]
			if !ok {
				return usagef("unknown shell %q\nUse sh (for bash and zsh too), fish or powershell.", name)
			}
			state, err := sandbox.UserHome().State(cmd.Context())
			if errors.Is(err, sandbox.ErrDown) {
				return remedy.Add(err, "Start one with: %s", remedy.Davit("sandbox", "up"))
			} else if err != nil {
				return err
			}
			return a.print(state, func(w *term.Writer) {
				w.Printf(sh.set, strings.NewReplacer(sh.escapes...).Replace(state.Kubeconfig))
			})
		},
	}
	cmd.Flags().StringVar(&name, "shell", "", "sh, fish or powershell (default: from SHELL)")
	completeFlag(cmd, "shell", cobra.FixedCompletions([]string{"sh", "fish", "powershell"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) sandboxDownCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "down",
		Short:   "Stop the sandbox and delete all that it contained",
		Example: "  davit sandbox down",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := sandbox.UserHome().Down(cmd.Context())
			if err != nil && !errors.Is(err, sandbox.ErrDown) {
				return err
			}
			result := struct {
				Stopped bool `json:"stopped"`
			}{err == nil}
			return a.print(result, func(w *term.Writer) {
				if result.Stopped {
					w.Printf("The sandbox is down.\n")
				} else {
					w.Printf("No sandbox was up.\n")
				}
			})
		},
	}
}

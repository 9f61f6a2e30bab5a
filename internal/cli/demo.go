package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/examples"
	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/sandbox"
)

// demoStep is one command of the demo, and the exit status that the story needs of it.
type demoStep struct {
	// story opens a scene; without it the step continues the one before.
	story   string
	command string
	status  int
}

var demoSteps = []demoStep{
	{story: "A catalog offers operators.", command: "search --catalog catalog"},
	{
		story:   "bookshop needs ledger, so the plan has both.",
		command: "install bookshop --catalog catalog --version 1.0.0 -n books -y",
	},
	{story: "Plain manifests install the same way. This one is a Shop, the operator's own kind.", command: "install shop.yaml --name corner -n books -y"},
	{command: "list -n books"},
	{story: "An upgrade changes only what differs.", command: "upgrade bookshop --version 1.1.0 -n books -y"},
	{story: "A rollback replays the record. It needs no catalog.", command: "rollback bookshop -n books -y"},
	{command: "history bookshop -n books"},
	{
		story:   "Version 1.2.0 has no spec.banner. Kubernetes would drop the Shop's banner without a word.",
		command: "upgrade bookshop --version 1.2.0 -n books -y",
		status:  exitFindings,
	},
	{story: "The Shop's owner gives the banner up on purpose.", command: "install shop-without-banner.yaml --name corner -n books -y"},
	{
		story:   "Now the way is clear. Version 2.0.0 replaces v1alpha1 with v1, so the stored Shop is migrated first.",
		command: "upgrade bookshop --version 2.0.0 -n books -y",
	},
	{command: "crd status shops.example.davit.dev"},
	{story: "What another install depends on cannot be removed.", command: "uninstall ledger -n books -y", status: exitFindings},
	{story: "An uninstall removes the operator and keeps its users' data.", command: "uninstall bookshop -n books -y"},
}

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Take a tour of davit on a throwaway control plane",
		Long: `Start a sandbox, take a small example catalog through davit's main commands,
and remove the sandbox again. Each command is printed and then really run.
Neither your kubeconfig nor your clusters are touched.`,
		Example: "  davit demo",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.output != outputText {
				return usagef("the demo is for reading, and has no %s form", a.output)
			}
			return a.demo(cmd.Context())
		},
	}
}

func (a *app) demo(ctx context.Context) (err error) {
	programs, err := sandbox.UserHome().Locate(ctx, a.log)
	if err != nil {
		return err
	}
	a.log.Printf("Starting a sandbox\n")
	s, err := sandbox.Start(ctx, sandbox.Options{Programs: programs})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Stop()) }()
	a.out.Paragraph("", sandboxLimits(s.Controllers))

	dir := filepath.Join(s.Dir, "demo")
	if err := os.CopyFS(dir, examples.Files); err != nil {
		return fmt.Errorf("write the example files: %w", err)
	}
	env := append(os.Environ(), "KUBECONFIG="+s.Kubeconfig, "DAVIT_CACHE_DIR="+filepath.Join(s.Dir, "cache"), "DAVIT_CATALOG=")
	for _, step := range demoSteps {
		if err := a.runDemoStep(ctx, step, dir, env); err != nil {
			return err
		}
	}
	if err := a.demoGuard(ctx, s); err != nil {
		return err
	}
	a.out.Printf("\nThat is the tour. For a sandbox of your own, run: davit sandbox up\n")
	return nil
}

// runDemoStep starts this program again, so that what runs is exactly what is printed.
func (a *app) runDemoStep(ctx context.Context, step demoStep, dir string, env []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	a.out.Printf("\n")
	if step.story != "" {
		a.out.Printf("%s\n", term.Cyan.Of("# "+step.story))
	}
	a.out.Printf("%s\n", term.Bold.Of("$ davit "+step.command))

	cmd := exec.CommandContext(ctx, self, strings.Fields(step.command)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, env, a.streams.Out, a.streams.Err
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return err
	}
	if status := cmd.ProcessState.ExitCode(); status != step.status {
		return fmt.Errorf("the demo expected exit status %d of that command, and got %d", step.status, status)
	}
	return nil
}

// demoGuard sends its request itself, since the machine may have neither Helm nor kubectl.
func (a *app) demoGuard(ctx context.Context, s *sandbox.Sandbox) (err error) {
	const crd = "shops.example.davit.dev"
	a.out.Printf("\n%s\n", term.Cyan.Of("# The guard protects that data from other tools too. With it running, this is what helm uninstall would ask for."))
	stop, err := s.StartServer(ctx, a.startGuard)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	config, err := s.Config(sandbox.AdminUser, sandbox.AdminGroup)
	if err != nil {
		return err
	}
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	a.out.Printf("%s\n", term.Bold.Of("DELETE /apis/apiextensions.k8s.io/v1/customresourcedefinitions/"+crd))
	refusal := client.CRDs.Delete(ctx, crd, metav1.DeleteOptions{})
	if !apierrors.IsForbidden(refusal) {
		return errors.Join(errors.New("the demo expected the guard to refuse that"), refusal)
	}
	a.out.Printf("Error from server: %v\n", refusal)
	return nil
}

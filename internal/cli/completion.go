package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// completionTimeout keeps a slow cluster or registry from hanging the shell.
const completionTimeout = 5 * time.Second

func (a *app) completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print a script that completes commands, installs, packages and CRDs",
		Long: `Print a script that completes commands, flags, installs, packages and CRDs.

The kubectl plugin needs no script. kubectl's own completion asks a link to this
program that is on PATH under the name kubectl_complete-davit.`,
		Example: `  # For this shell
  source <(davit completion bash)

  # For every new one
  davit completion zsh > "${fpath[1]}/_davit"
  davit completion fish > ~/.config/fish/completions/davit.fish`,
		Args:      exactArgs("SHELL"),
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root := cmd.Root(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(a.out, true)
			case "zsh":
				return root.GenZshCompletion(a.out)
			case "fish":
				return root.GenFishCompletion(a.out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(a.out)
			}
			return usagef("there is no completion for %q\nUse bash, zsh, fish or powershell.", args[0])
		},
	}
}

// completeFlag panics on a flag that does not exist, which any test would show.
func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err)
	}
}

// completePackages offers the packages of the catalogs that the user has
// named, and files when none matches. A key press never pulls the default catalog.
func (a *app) completePackages(named *[]string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		return withPrefix(a.ops().PackageNames(ctx, *named), prefix), cobra.ShellCompDirectiveDefault
	}
}

// completeInstalls offers the installs of the namespace.
func (a *app) completeInstalls(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	var names []string
	if cluster, err := a.cluster(); err == nil && len(args) == 0 {
		// What cannot be read offers nothing.
		namespace, _ := a.namespace()
		list, _ := cluster.List(ctx, namespace)
		for _, install := range list.Installs {
			names = append(names, install.Name)
		}
	}
	return withPrefix(names, prefix), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeNamespaces(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	client, err := a.client()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	list, err := client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var names []string
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return withPrefix(names, prefix), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	// What cannot be read offers nothing.
	config, _ := a.connection.ToRawKubeConfigLoader().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// withPrefix leaves out what is no plain name, since the result goes to a shell.
func withPrefix(names []string, prefix string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return !strings.HasPrefix(name, prefix) || len(validation.IsDNS1123Subdomain(name)) > 0
	})
}

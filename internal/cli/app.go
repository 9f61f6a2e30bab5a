package cli

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// app is one run's streams and global flags. Each command is a method of it.
type app struct {
	streams Streams
	// out is for results; log is for progress, questions and errors.
	out, log *term.Writer

	connection      *genericclioptions.ConfigFlags
	recordNamespace string
	output          outputFormat

	pull  pullFlags
	fetch *fetch.Fetcher

	// started is false while an error can only be the command line's fault.
	started bool
	// lookedUp has the Secrets and workloads that charts have read, by their Refs.
	lookedUp sync.Map
	// listed has the records that the last Loader was given.
	listed atomic.Pointer[map[release.ID]*record.Record]
}

func newApp(streams Streams) *app {
	return &app{
		streams:    streams,
		out:        term.NewWriter(streams.Out),
		log:        term.NewWriter(streams.Err),
		connection: genericclioptions.NewConfigFlags(true),
	}
}

func (a *app) addGlobalFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	// davit keeps no discovery cache, and -s is short for --set in istioctl's commands.
	server := a.connection.APIServer
	a.connection.CacheDir, a.connection.APIServer = nil, nil
	a.connection.AddFlags(flags)
	a.connection.APIServer = server
	flags.StringVar(server, "server", "", "The address and port of the Kubernetes API server")
	flags.StringVar(&a.recordNamespace, "record-namespace", "",
		"Keep install records in this namespace, for users with no rights in davit-system")
	a.pull.add(flags)
	flags.VarP(&a.output, "output", "o", "Print the result as json or yaml")
	flags.Lookup("namespace").Usage = "The install's namespace (default: the context's)"
	flags.Lookup("kubeconfig").Usage = "The kubeconfig file to use"
	flags.Lookup("context").Usage = "The kubeconfig context to use"
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"namespace", "kubeconfig", "context", "output"}, flag.Name)
	})
	completeFlag(root, "output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
	completeFlag(root, "namespace", a.completeNamespaces)
	completeFlag(root, "context", a.completeContexts)
	root.SetUsageTemplate(root.UsageTemplate() + "Use \"davit options\" for all global flags, kubectl's connection flags among them.\n")
}

func (a *app) optionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "options",
		Short:   "List the flags that every command takes",
		Example: "  davit options",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.out.Printf("%s", globalFlagUsages(cmd.Root()))
			return nil
		},
	}
}

func globalFlagUsages(root *cobra.Command) string {
	flags := root.PersistentFlags()
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = false })
	return flags.FlagUsages()
}

// namespace returns -n, else the context's namespace, else "default". It needs no cluster.
func (a *app) namespace() (string, error) {
	if name := *a.connection.Namespace; name != "" {
		return name, checkName("namespace", name)
	}
	name, _, err := a.connection.ToRawKubeConfigLoader().Namespace()
	if clientcmd.IsEmptyConfig(err) {
		return "default", nil
	}
	if err != nil {
		return "", fmt.Errorf("read the kubeconfig: %w", err)
	}
	return name, nil
}

// restConfig returns the connection that kubectl's flags describe.
func (a *app) restConfig() (*rest.Config, error) {
	config, err := a.connection.ToRESTConfig()
	// With no kubeconfig, kubectl's loader falls back on localhost:8080, where no cluster has listened for years.
	if clientcmd.IsEmptyConfig(err) || err == nil && config.Host == clientcmd.ClusterDefaults.Server && *a.connection.APIServer == "" {
		return nil, errNoCluster
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.UserAgent = "davit/" + buildVersion().Version
	return config, nil
}

// client returns the cluster's client. It makes no request.
func (a *app) client() (*kube.Client, error) {
	config, err := a.restConfig()
	if err != nil {
		return nil, err
	}
	return kube.New(config)
}

// fetcher returns the run's one Fetcher, which reports downloads as progress.
func (a *app) fetcher() *fetch.Fetcher {
	if a.fetch == nil {
		a.fetch = fetch.New(a.fetchOptions())
	}
	return a.fetch
}

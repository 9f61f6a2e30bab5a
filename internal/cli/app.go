package cli

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/istio/charts"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/release"
)

// app is one run's streams and global flags. Each command is a method of it.
type app struct {
	streams Streams
	// out is for results; log is for progress, questions and errors.
	out, log *term.Writer

	connection      *genericclioptions.ConfigFlags
	recordNamespace string
	output          outputFormat

	pull pullFlags
	// self is how this program was started: davit, or kubectl davit.
	self string
	// ops returns the run's one client.
	ops      func() *ops.Client
	activity activity
	// lanes is set while a plan's installs are being applied.
	lanes atomic.Pointer[lanes]

	// started is false while an error can only be the command line's fault.
	started bool
}

func newApp(streams Streams) *app {
	a := &app{
		self:       "davit",
		streams:    streams,
		out:        term.NewWriter(streams.Out),
		log:        term.NewWriter(streams.Err),
		connection: genericclioptions.NewConfigFlags(true),
	}
	a.ops, a.activity.log = sync.OnceValue(a.newClient), a.log
	return a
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

func (a *app) newClient() *ops.Client {
	// A command has ended on this error already. A completion has not, and gets a Pull that admits no image.
	pull, _ := a.pull.read()
	detectGKE, err := strconv.ParseBool(os.Getenv("AUTO_GKE_DETECTION"))
	config := ops.Config{
		Connect: a.client, RecordNamespace: a.recordNamespace, Pull: pull, DefaultCatalog: os.Getenv("DAVIT_DEFAULT_CATALOG"),
		IstioMirror: os.Getenv(charts.MirrorVariable), IgnoreGKE: err == nil && !detectGKE, Stdin: a.streams.In, Report: a.report,
	}
	for location := range strings.SplitSeq(os.Getenv("DAVIT_CATALOG"), ",") {
		if location = strings.TrimSpace(location); location != "" {
			config.Catalogs = append(config.Catalogs, location)
		}
	}
	return ops.New(config)
}

// cluster returns the operations on the cluster. It makes no request.
func (a *app) cluster() (*ops.Cluster, error) {
	if a.recordNamespace != "" {
		if err := checkName("namespace for records", a.recordNamespace); err != nil {
			return nil, err
		}
	}
	return a.ops().Cluster()
}

// installID returns the install that a NAME argument means.
func (a *app) installID(name string) (release.ID, error) {
	if name == "" || strings.Contains(name, "/") {
		return release.ID{}, usagef("%q is not the name of an install\nGive its name alone, and its namespace with -n.", name)
	}
	namespace, err := a.namespace()
	return release.ID{Namespace: namespace, Name: name}, err
}

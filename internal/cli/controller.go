package cli

import (
	"context"
	"io"
	"log/slog"
	"sync"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release/relocate"
	"github.com/davit-k8s/davit/internal/server"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
)

var errOtherRecords = usagef("the controller reads no records but those in davit-system; leave out --record-namespace")

type controllerFlags struct {
	controller.Options
	content  contentFlags
	logLevel string
}

func (a *app) controllerCommand() *cobra.Command {
	var f controllerFlags
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Serve the OLM APIs, in a pod or from a kubeconfig",
		Long: `Reconciles Subscriptions, CatalogSources and the rest of OLM v0's kinds, and OLM
v1's ClusterExtensions and ClusterCatalogs, until it is stopped. It logs JSON to
standard error. "davit olm install" runs it in a cluster.`,
		Example: `  # From a workstation, against the current context
  davit olm install --no-controller -y
  davit controller`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.runController(cmd.Context(), &f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.GlobalNamespace, "global-namespace", olm.DefaultGlobalNamespace, "The namespace whose catalogs every namespace sees")
	flags.BoolVar(&f.LeaderElection, "leader-elect", true, "Work only while owning the Lease "+olm.Controller+" in the global namespace")
	flags.StringVar(&f.MetricsAddress, "metrics-address", "", "Serve Prometheus metrics at this HOST:PORT, under /metrics")
	flags.StringVar(&f.ProbeAddress, "probe-address", "", "Serve /healthz and /readyz at this HOST:PORT")
	flags.StringVar(&f.ProfileAddress, "profile-address", "", "Serve Go's profiles at this HOST:PORT, under /debug/pprof, to anyone who can reach it")
	flags.StringVar(&f.logLevel, "log-level", "info", "Log at this level and above: debug, info or error")
	f.content.add(flags)
	return cmd
}

// serverLogger returns the logger of a command that keeps running, and gives it to the libraries.
func (a *app) serverLogger(levelName string) (logr.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(levelName)); err != nil {
		return logr.Logger{}, usagef("--log-level is debug, info or error, not %q", levelName)
	}
	return logTo(a.streams.Err, level), nil
}

func logTo(w io.Writer, level slog.Level) logr.Logger {
	logger := logr.FromSlogHandler(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level}))
	libraryLogger.Do(func() {
		klog.SetLogger(logger)
		ctrllog.SetLogger(logger)
	})
	return logger
}

// libraryLogger is set once, since the libraries' goroutines read it with no lock and may outlive their server.
var libraryLogger sync.Once

func (a *app) runController(ctx context.Context, f *controllerFlags) (err error) {
	if f.Logger, err = a.serverLogger(f.logLevel); err != nil {
		return err
	}
	if a.recordNamespace != "" {
		return errOtherRecords
	}
	limitHeapGrowth(serverHeapGrowth)
	f.Mirrors = a.mirrors()
	config, err := a.restConfig()
	if err != nil {
		return err
	}
	content, err := f.content.listen(ctx)
	if err != nil {
		return err
	}
	return server.RunController(ctx, config, f.Options, a.catalogStore(f.Logger), content)
}

// catalogStore returns an empty store of catalogs, for a server. The command has ended if the settings cannot be read.
func (a *app) catalogStore(logger logr.Logger) *catalogs.Store {
	pull, _ := a.pull.read()
	return catalogs.New(pull.Fetcher(func(message string) { logger.Info(message) }))
}

func (a *app) mirrors() relocate.Rules {
	pull, _ := a.pull.read()
	return pull.Mirrors()
}

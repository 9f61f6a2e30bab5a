package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/server/packageserver"
)

type packageServerFlags struct {
	address, namespace, logLevel string
}

func (a *app) packageServerCommand() *cobra.Command {
	var f packageServerFlags
	cmd := &cobra.Command{
		Use:   "package-server",
		Short: "Serve PackageManifests to the API server",
		Long: `Serves the packages of the cluster's CatalogSources as an aggregated API, until it
is stopped. The API server judges each caller. It issues and renews its own
certificate, and logs JSON to standard error. "davit olm install" runs it.`,
		Example: "  davit package-server --address :5443",
		Args:    exactArgs(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.runPackageServer(cmd.Context(), &f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.address, "address", "localhost:5443", "Serve HTTPS at this `HOST:PORT`")
	flags.StringVar(&f.namespace, "global-namespace", olm.DefaultGlobalNamespace, "The namespace of its Service and Secret, whose catalogs every namespace sees")
	flags.StringVar(&f.logLevel, "log-level", "info", "Log at this level and above: debug, info or error")
	return cmd
}

func (a *app) runPackageServer(ctx context.Context, f *packageServerFlags) error {
	logger, err := a.serverLogger(f.logLevel)
	if err != nil {
		return err
	}
	limitHeapGrowth(serverHeapGrowth)
	options := packageserver.Options{Namespace: f.namespace, Store: a.catalogStore(logger)}
	if options.Client, err = a.client(); err != nil {
		return err
	}
	if options.Listener, err = listenAt(ctx, f.address, "--address"); err != nil {
		return err
	}
	return packageserver.Run(ctx, options)
}

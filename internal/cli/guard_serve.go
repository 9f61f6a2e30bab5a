package cli

import (
	"context"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/server/guardserver"
)

type guardServeFlags struct {
	address, metricsAddress, logLevel string
}

func (a *app) guardServeCommand() *cobra.Command {
	var f guardServeFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer the API server's reviews, in a pod or from a kubeconfig",
		Long: `Judges changes to CRDs until it is stopped. It takes its mode from the cluster, issues
and renews its own certificate, and logs JSON to standard error. "davit guard install"
runs it in a cluster.`,
		Example: `  # For an API server on this machine
  davit guard install --url https://127.0.0.1:9443 -y
  davit guard serve`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.serveGuard(cmd.Context(), &f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.address, "address", "127.0.0.1:9443", "Serve HTTPS at this `HOST:PORT`")
	flags.StringVar(&f.metricsAddress, "metrics-address", "", "Serve /metrics, /healthz and /readyz at this `HOST:PORT`")
	flags.StringVar(&f.logLevel, "log-level", "info", "Log at this level and above: debug, info or error")
	return cmd
}

func (a *app) serveGuard(ctx context.Context, f *guardServeFlags) (err error) {
	if _, err := a.serverLogger(f.logLevel); err != nil {
		return err
	}
	var options guardserver.Options
	if options.Client, err = a.client(); err != nil {
		return err
	}
	if options.Listener, err = listenAt(ctx, f.address, "--address"); err != nil {
		return err
	}
	if f.metricsAddress != "" {
		if options.Metrics, err = listenAt(ctx, f.metricsAddress, "--metrics-address"); err != nil {
			return err
		}
	}
	return guardserver.Run(ctx, options)
}

func listenAt(ctx context.Context, address, flag string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w\nChoose another address with %s", err, flag)
	}
	return listener, nil
}

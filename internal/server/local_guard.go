package server

import (
	"context"
	"errors"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/server/guardserver"
)

// StartGuard installs the guard for a control plane on this machine, and runs it
// in this process until stop is called. It returns once the API server consults it.
func StartGuard(ctx context.Context, config *rest.Config, options guard.Options) (stop func() error, err error) {
	return start(ctx, config, func(ctx context.Context, config *rest.Config, running *errgroup.Group) error {
		client, err := kube.New(config)
		if err != nil {
			return err
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		options.URL = "https://" + listener.Addr().String()
		rel, err := guard.Release(options)
		if err == nil {
			err = apply(ctx, client, rel)
		}
		if err != nil {
			return errors.Join(err, listener.Close())
		}
		running.Go(func() error { return guardserver.Run(ctx, guardserver.Options{Client: client, Listener: listener}) })
		return guard.Await(ctx, client, options, 2*time.Minute)
	})
}

package cli

import (
	"cmp"
	"context"
	"net"
	"net/url"

	"github.com/spf13/pflag"

	"github.com/davit-k8s/davit/internal/server/olmv1"
)

// contentFlags say where the controller serves the content of ClusterCatalogs.
type contentFlags struct{ address, url string }

func (f *contentFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.address, "catalog-address", "", "Serve the content of ClusterCatalogs over HTTPS at this `HOST:PORT`")
	flags.StringVar(&f.url, "catalog-url", "", "The `URL` at which clients reach that server (default: https://localhost:PORT)")
}

// listen returns nil if no server is asked for.
func (f *contentFlags) listen(ctx context.Context) (*olmv1.ContentServer, error) {
	base, err := url.Parse(cmp.Or(f.url, "https://localhost"))
	switch {
	case f.address == "" && f.url == "":
		return nil, nil
	case f.address == "":
		return nil, usagef("--catalog-url needs --catalog-address")
	case err != nil || base.Scheme != "https" || base.Hostname() == "" || net.ParseIP(base.Hostname()) != nil:
		return nil, usagef("--catalog-url is https:// and a DNS name, for which the certificate is made, not %q", f.url)
	}
	listener, err := listen(ctx, "--catalog-address", f.address)
	if err != nil {
		return nil, err
	}
	if _, port, _ := net.SplitHostPort(listener.Addr().String()); f.url == "" {
		base.Host += ":" + port
	}
	return &olmv1.ContentServer{Listener: listener, URL: base}, nil
}

package cli

import (
	"net/url"

	"github.com/spf13/pflag"

	"github.com/davit-k8s/davit/internal/olm/install"
	"github.com/davit-k8s/davit/internal/ops"
)

// olmFlags say what "olm install" and "olm manifests" render.
type olmFlags struct {
	imageFlags
	settings     install.Options
	noController bool
}

func (f *olmFlags) add(flags *pflag.FlagSet) {
	f.addServers(flags)
	flags.BoolVar(&f.settings.NoDefaultCatalog, "no-default-catalog", false, "Leave out the CatalogSource of OperatorHub.io")
	flags.BoolVar(&f.settings.NoDefaultGroup, "no-default-group", false, "Leave out the OperatorGroups of the namespaces operators and olm")
}

func (f *olmFlags) addServers(flags *pflag.FlagSet) {
	f.addImage(flags, "the controller and the package server")
	flags.BoolVar(&f.noController, "no-controller", false, "Leave out the Deployments and the APIService, to run \"davit controller\" yourself")
	flags.StringVar(&f.settings.Proxy, "proxy", "", "Pull catalogs and bundles through the proxy at this `URL`")
	flags.StringVar(&f.settings.NoProxy, "no-proxy", "", "The `hosts` to reach without the proxy, besides the cluster's own")
}

// request checks the flags, and chooses the image unless one is to be pushed.
func (f *olmFlags) request() (ops.OLMRequest, error) {
	o := ops.OLMRequest{Options: f.settings, ImageBuild: f.ImageBuild}
	var err error
	if o.Image, o.Version, err = f.choose("olm", switchFlag{"--no-controller", f.noController}); err != nil {
		return o, err
	}
	if proxy, err := url.Parse(o.Proxy); o.Proxy != "" && (err != nil || proxy.Host == "") {
		return o, usagef("--proxy needs a URL, such as http://proxy.example.com:3128")
	}
	return o, o.Check()
}

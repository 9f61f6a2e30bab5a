package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/pflag"

	"github.com/davit-k8s/davit/internal/ops"
)

// releaseImage is the repository of a release's image. A release build sets it with -ldflags -X.
var releaseImage string

// olmFlags say what "olm install" and "olm manifests" render.
type olmFlags struct {
	ops.OLMRequest
	noController bool
}

func (f *olmFlags) add(flags *pflag.FlagSet) {
	f.addServers(flags)
	flags.BoolVar(&f.NoDefaultCatalog, "no-default-catalog", false, "Leave out the CatalogSource of OperatorHub.io")
	flags.BoolVar(&f.NoDefaultGroup, "no-default-group", false, "Leave out the OperatorGroups of the namespaces operators and olm")
}

func (f *olmFlags) addPush(flags *pflag.FlagSet) {
	flags.StringVar(&f.PushImage, "push-image", "", "Make the image from a davit binary, push it to this `reference`, and use it")
	flags.StringVar(&f.Binary, "binary", "", "The Linux davit `file` to make the image from (default: this one)")
}

func (f *olmFlags) addServers(flags *pflag.FlagSet) {
	flags.StringVar(&f.Image, "image", "", "The `image` of the controller and the package server (default: this release's)")
	flags.StringVar(&f.Version, "version", "", "The `tag` of the release's image (default: this version)")
	flags.BoolVar(&f.noController, "no-controller", false, "Leave out the Deployments and the APIService, to run \"davit controller\" yourself")
	flags.StringVar(&f.Proxy, "proxy", "", "Pull catalogs and bundles through the proxy at this `URL`")
	flags.StringVar(&f.NoProxy, "no-proxy", "", "The `hosts` to reach without the proxy, besides the cluster's own")
}

// request checks the flags, and chooses the image unless one is to be pushed.
func (f *olmFlags) request() (ops.OLMRequest, error) {
	o := f.OLMRequest
	var err error
	if o.Image, err = f.image(); err != nil {
		return o, usageError{err}
	}
	if f.Image == "" {
		o.Version = cmp.Or(f.Version, buildVersion().Version)
	} else if tag, err := name.NewTag(f.Image, name.WithDefaultTag("")); err == nil {
		o.Version = tag.TagStr()
	}
	if proxy, err := url.Parse(o.Proxy); o.Proxy != "" && (err != nil || proxy.Host == "") {
		return o, usagef("--proxy needs a URL, such as http://proxy.example.com:3128")
	}
	return o, o.Check()
}

func (f *olmFlags) image() (string, error) {
	var given []string
	for _, flag := range []struct {
		name string
		set  bool
	}{{"--no-controller", f.noController}, {"--image", f.Image != ""}, {"--version", f.Version != ""}, {"--push-image", f.PushImage != ""}} {
		if flag.set {
			given = append(given, flag.name)
		}
	}
	image := f.Image
	switch {
	case len(given) > 1:
		return "", fmt.Errorf("%s each choose the image; give one", strings.Join(given, " and "))
	case f.Binary != "" && f.PushImage == "":
		return "", errors.New("--binary is what --push-image builds from, so it needs that")
	case f.noController || f.PushImage != "":
		return "", nil
	case image == "" && releaseImage == "":
		return "", errors.New("this build of davit has no published image\nName one with --image REF, make one with \"olm install --push-image REF\", or pass --no-controller")
	case image == "":
		image = releaseImage + ":" + cmp.Or(f.Version, buildVersion().Version)
	}
	if _, err := name.ParseReference(image); err != nil {
		return "", fmt.Errorf("%q is not an image reference; write it as REGISTRY/REPOSITORY:TAG", image)
	}
	return image, nil
}

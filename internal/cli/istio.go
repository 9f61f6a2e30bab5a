package cli

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/davit-k8s/davit/internal/istio"
	"github.com/davit-k8s/davit/internal/istio/charts"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/remedy"
)

func (a *app) istioCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "istio",
		Short: "Install and upgrade Istio, with istioctl's flags and files",
		Long: `The install half of istioctl, for any version of Istio. Charts come from
--manifests, else from the release that --version names.`,
		Example: `  davit istio install --set profile=demo
  davit istio manifest generate -f istio.yaml`,
	}
	cmd.PersistentFlags().StringP("istioNamespace", "i", "", "The control plane's namespace (default: the IstioOperator's, else istio-system)")
	cmd.AddCommand(
		a.istioInstallCommand(),
		a.istioUninstallCommand(),
		a.istioManifestCommand(),
		a.istioTagCommand(),
		a.istioProfileCommand(),
	)
	return cmd
}

// istioNamespace returns the namespace that a flag names, or "".
func (a *app) istioNamespace(cmd *cobra.Command) (string, error) {
	name := cmp.Or(cmd.Flag("istioNamespace").Value.String(), *a.connection.Namespace)
	if name == "" {
		return "", nil
	}
	return name, checkName("namespace", name)
}

// addIstioYesFlag adds istioctl's name for --yes.
func addIstioYesFlag(cmd *cobra.Command, flags *changeFlags) {
	cmd.Flags().BoolVar(&flags.yes, "skip-confirmation", false, "The same as --yes")
}

// acceptFlags lets through switches that users' scripts pass to istioctl, and that change nothing here.
func acceptFlags(cmd *cobra.Command, shorthands map[string]string) {
	for name, shorthand := range shorthands {
		cmd.Flags().BoolP(name, shorthand, false, "Accepted for istioctl's sake; it has no effect")
	}
}

func addIstioSourceFlags(flags *pflag.FlagSet, source *istio.Source) {
	flags.StringVarP(&source.Manifests, "manifests", "d", "", "Istio's charts and profiles: a directory, an archive or a URL")
	flags.StringVar(&source.Manifests, "charts", "", "The old name of --manifests")
	flags.Lookup("charts").Hidden = true
	flags.StringVar(&source.Version, "version", "",
		"The release of Istio to download (default: the installed version, else "+charts.DefaultVersion+")")
}

// istioFlags is the flags that describe an IstioOperator.
type istioFlags struct{ ops.IstioRequest }

func (f *istioFlags) add(flags *pflag.FlagSet) {
	addIstioSourceFlags(flags, &f.Source)
	flags.StringSliceVarP(&f.Files, "filename", "f", nil, "An IstioOperator file, or - for standard input; later files win")
	flags.VarP(setFlag{remedy.Set, &f.Set}, "set", "s", "Set one field of the spec: `PATH=VALUE`, such as profile=demo or pilot.replicaCount=3")
	flags.Var(setFlag{remedy.SetString, &f.Set}, "set-string", "Set a field to a string: `PATH=TEXT`")
	flags.Var(setFlag{remedy.SetJSON, &f.Set}, "set-json", "Set a field from JSON: `PATH=JSON`")
	flags.Var(setFlag{remedy.SetFile, &f.Set}, "set-file", "Set a field to a file's content: `PATH=FILE`")
	flags.StringVarP(&f.Revision, "revision", "r", "", "The control plane's revision")
	flags.BoolVar(&f.Force, "force", false, "Go on although the configuration is not valid")
}

// istioRequest returns what the flags ask for.
func (a *app) istioRequest(cmd *cobra.Command, f *istioFlags) (_ ops.IstioRequest, err error) {
	request := f.IstioRequest
	if i := slices.Index(f.Files, "-"); i >= 0 && i < len(f.Files)-1 {
		return request, usagef("standard input can only be the last -f")
	}
	request.Namespace, err = a.istioNamespace(cmd)
	return request, err
}

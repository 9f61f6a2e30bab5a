package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/davit-k8s/davit/internal/door/istio"
	"github.com/davit-k8s/davit/internal/door/istio/charts"
	"github.com/davit-k8s/davit/internal/door/istio/iop"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/values"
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

// istioDoor opens the door with no cluster behind it.
func (a *app) istioDoor() *istio.Door {
	detect, err := strconv.ParseBool(os.Getenv("AUTO_GKE_DETECTION"))
	return &istio.Door{
		Charts:    charts.Finder{Fetcher: a.fetcher(), Mirror: os.Getenv(charts.MirrorVariable)},
		IgnoreGKE: err == nil && !detect,
	}
}

// istioMesh surveys the cluster for a command that only reads.
func (a *app) istioMesh(ctx context.Context) (*istio.Mesh, error) {
	e, client, err := a.engine()
	if err != nil {
		return nil, err
	}
	return istio.Survey(ctx, client, e)
}

// changeIstio carries out what propose makes of a fresh survey.
func (c *changer) changeIstio(ctx context.Context, propose func(*istio.Door) (*istio.Change, error)) error {
	return c.carryOut(ctx, func() (*engine.Change, error) {
		door := c.istioDoor()
		var err error
		if door.Mesh, err = istio.Survey(ctx, c.client, c.engine); err != nil {
			return nil, err
		}
		change, err := propose(door)
		if err != nil {
			return nil, err
		}
		c.loaded = &source.Result{Adopted: change.Adopted}
		return change.Plan(ctx, c.engine, c.mindingHelm(c.flags.engineRequest(nil), change.Adopted))
	})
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
type istioFlags struct {
	source   istio.Source
	files    []string
	sets     []values.Arg
	revision string
	force    bool
}

func (f *istioFlags) add(flags *pflag.FlagSet) {
	addIstioSourceFlags(flags, &f.source)
	flags.StringSliceVarP(&f.files, "filename", "f", nil, "An IstioOperator file, or - for standard input; later files win")
	flags.VarP(setFlag{values.Set, &f.sets}, "set", "s", "Set one field of the spec: `PATH=VALUE`, such as profile=demo or pilot.replicaCount=3")
	flags.Var(setFlag{values.SetString, &f.sets}, "set-string", "Set a field to a string: `PATH=TEXT`")
	flags.Var(setFlag{values.SetJSON, &f.sets}, "set-json", "Set a field from JSON: `PATH=JSON`")
	flags.Var(setFlag{values.SetFile, &f.sets}, "set-file", "Set a field to a file's content: `PATH=FILE`")
	flags.StringVarP(&f.revision, "revision", "r", "", "The control plane's revision")
	flags.BoolVar(&f.force, "force", false, "Go on although the configuration is not valid")
}

// istioRequest reads the files and flags, with the warnings of reading.
func (a *app) istioRequest(cmd *cobra.Command, f *istioFlags) (*iop.Request, finding.List, error) {
	namespace, err := a.istioNamespace(cmd)
	if err != nil {
		return nil, nil, err
	}
	if err := iop.CheckSets(f.sets); err != nil {
		return nil, nil, usageError{err}
	}
	input := iop.Input{Sets: f.sets, Revision: f.revision, Namespace: namespace, ReadFile: manifest.ReadPath}
	var warnings finding.List
	for i, name := range f.files {
		var data []byte
		switch {
		case name != "-":
			data, err = manifest.ReadPath(name)
		case i < len(f.files)-1:
			err = usagef("standard input can only be the last -f")
		default:
			name = "standard input"
			data, err = io.ReadAll(io.LimitReader(a.streams.In, manifest.MaxSize+1))
		}
		if err != nil {
			return nil, nil, err
		}
		layer, found, err := iop.ReadFile(name, data)
		if err != nil {
			return nil, nil, err
		}
		input.Files, warnings = append(input.Files, layer), append(warnings, found...)
	}
	request, err := iop.NewRequest(input)
	return request, warnings, err
}

// forced waives what istioctl's --force overrides.
func (f *istioFlags) forced(findings finding.List) finding.List {
	for i := range findings {
		if code := findings[i].Code; f.force && findings[i].Blocks() && (code == iop.Invalid || code == istio.InjectorsOverlap) {
			findings[i].Waived = true
		}
	}
	return findings
}

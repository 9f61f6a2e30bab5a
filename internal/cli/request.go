package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/chart"
	"github.com/davit-k8s/davit/internal/source/resolve"
	"github.com/davit-k8s/davit/internal/source/values"
)

const sourceHelp = `SOURCE is a package's name, or the path, URL or image of a bundle, a Helm chart,
a stack, a kustomization or plain manifests; - is standard input. A package is
sought in --catalog, else the install's recorded catalogs, else DAVIT_CATALOG,
else the cluster's catalogs, else OperatorHub.`

// sourceFlags are the flags that choose and configure what is installed.
type sourceFlags struct {
	source.Request
	onlyCRDs, skipCRDs bool
	regenerate         []string
}

func (f *sourceFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	addCatalogFlag(cmd, &f.Catalogs)
	flags.StringVar(&f.Channel, "channel", "", "The package's channel")
	flags.StringVar(&f.Version, "version", "", "An exact version, or a range such as \">=1.2 <2\"; upgrades stay within it")
	flags.StringSliceVar(&f.Watch, "watch", nil, "The `namespaces` that an operator serves, or \"*\" (default: all where it can, else its own)")
	flags.StringVar(&f.Profile, "profile", "", "A stack's profile")
	flags.StringVar(&f.Certs, "certs", "", "The `issuer` of webhook certificates: davit (default) or cert-manager")
	flags.StringArrayVarP(&f.ValueFiles, "values", "f", nil, "A `file` or URL of values; repeatable, and later ones win")
	for flag, usage := range map[values.Flag]string{
		values.Set:        "Set a value: `PATH=VALUE`; repeatable",
		values.SetString:  "Set a value as a string: `PATH=TEXT`",
		values.SetLiteral: "Set a value to text with its commas and backslashes: `PATH=TEXT`",
		values.SetJSON:    "Set a value from JSON: `PATH=JSON`",
		values.SetFile:    "Set a value to a file's content: `PATH=FILE`",
	} {
		flags.Var(setFlag{flag: flag, args: &f.Set}, string(flag[len("--"):]), usage)
	}
	flags.BoolVar(&f.NoDeps, "no-deps", false, "Neither install nor require dependencies")
	flags.BoolVar(&f.NoHooks, "no-hooks", false, "Leave out a chart's hooks")
	flags.BoolVar(&f.onlyCRDs, "only-crds", false, "Take only the CRDs")
	flags.BoolVar(&f.skipCRDs, "skip-crds", false, "Leave the CRDs to someone else; check them and wait for them")
	completeFlag(cmd, "certs", cobra.FixedCompletions(issuers(), cobra.ShellCompDirectiveNoFileComp))
}

// addWithName is add for commands whose argument is not the install's name.
func (f *sourceFlags) addWithName(cmd *cobra.Command) {
	f.add(cmd)
	cmd.Flags().StringVar(&f.Name, "name", "", "The install's name (default: that of the package, chart or file)")
}

// addRegenerate is for the commands that change an install.
func (f *sourceFlags) addRegenerate(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.regenerate, "regenerate", nil, "Draw a chart's generated value again, and restart the install's pods that read it: `Secret/NAME[:KEY]`; repeatable")
}

func addCatalogFlag(cmd *cobra.Command, catalogs *[]string) {
	cmd.Flags().StringArrayVar(catalogs, "catalog", nil, "The `location` of a catalog: a directory, file, URL or image; repeatable, in order of preference")
}

func issuers() []string {
	return []string{string(bundle.IssuerDavit), string(bundle.IssuerCertManager)}
}

// request checks the flags, and returns what they ask for.
func (a *app) request(f *sourceFlags, location string) (source.Request, error) {
	req := f.Request
	req.Source = location
	switch {
	case f.onlyCRDs && f.skipCRDs:
		return req, usagef("--only-crds and --skip-crds together would leave nothing")
	case f.onlyCRDs:
		req.CRDs = source.OnlyCRDs
	case f.skipCRDs:
		req.CRDs = source.SkipCRDs
	}
	for _, text := range f.regenerate {
		value, err := chart.ParseRegenerate(text)
		if err != nil {
			return req, usageError{err}
		}
		req.Regenerate = append(req.Regenerate, value)
	}
	if err := checkRequest(req); err != nil {
		return req, usageError{err}
	}
	var err error
	req.Namespace, err = a.namespace()
	return req, err
}

// readingRequest is request for a command that installs nothing, so that standard input needs no --name.
func (a *app) readingRequest(f *sourceFlags, location string) (source.Request, error) {
	req, err := a.request(f, location)
	if location == "-" && req.Name == "" {
		req.Name = "stdin"
	}
	return req, err
}

func checkRequest(req source.Request) error {
	if req.Certs != "" && !slices.Contains(issuers(), req.Certs) {
		return errors.New("--certs takes davit or cert-manager")
	}
	inputs := slices.Concat([]string{req.Source}, req.ValueFiles, req.Catalogs)
	if first := slices.Index(inputs, "-"); first >= 0 && slices.Contains(inputs[first+1:], "-") {
		return errors.New("standard input (-) can be read only once")
	}
	var problems []error
	if req.Name != "" {
		problems = append(problems, checkInstallName(req.Name))
	}
	if !slices.Equal(req.Watch, []string{bundle.AllNamespaces}) {
		for _, namespace := range req.Watch {
			problems = append(problems, checkName("namespace to watch", namespace))
		}
	}
	// Files are read later, and a missing one is no mistake of usage.
	_, err := values.Parser{ReadFile: func(string) ([]byte, error) { return nil, nil }}.Parse(req.Set...)
	return errors.Join(append(problems, err, resolve.CheckVersion(req.Version))...)
}

// setFlag gathers the --set family in one list, because their order matters.
// It accepts anything: pflag would quote a refused value, which may be a secret.
type setFlag struct {
	flag values.Flag
	args *[]values.Arg
}

func (f setFlag) String() string { return "" }
func (f setFlag) Type() string   { return "stringArray" }

func (f setFlag) Set(text string) error {
	*f.args = append(*f.args, values.Arg{Flag: f.flag, Text: text})
	return nil
}

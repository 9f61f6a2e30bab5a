package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/remedy"
)

const sourceHelp = `SOURCE is a package's name, or the path, URL or image of a bundle, a Helm chart,
a stack, a kustomization or plain manifests; - is standard input. A package is
sought in --catalog, else the install's recorded catalogs, else DAVIT_CATALOG,
else the cluster's catalogs, else OperatorHub.`

// sourceFlags are the flags that choose and configure what is installed.
type sourceFlags struct{ ops.Source }

func (f *sourceFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	addCatalogFlag(cmd, &f.Catalogs)
	flags.StringVar(&f.Channel, "channel", "", "The package's channel")
	flags.StringVar(&f.Version, "version", "", "An exact version, or a range such as \">=1.2 <2\"; upgrades stay within it")
	flags.StringSliceVar(&f.Watch, "watch", nil, "The `namespaces` that an operator serves, or \"*\" (default: all where it can, else its own)")
	flags.StringVar(&f.Profile, "profile", "", "A stack's profile")
	flags.StringVar(&f.Certs, "certs", "", "The `issuer` of webhook certificates: davit (default) or cert-manager")
	flags.StringArrayVarP(&f.ValueFiles, "values", "f", nil, "A `file` or URL of values; repeatable, and later ones win")
	for option, usage := range map[remedy.Option]string{
		remedy.Set:        "Set a value: `PATH=VALUE`; repeatable",
		remedy.SetString:  "Set a value as a string: `PATH=TEXT`",
		remedy.SetLiteral: "Set a value to text with its commas and backslashes: `PATH=TEXT`",
		remedy.SetJSON:    "Set a value from JSON: `PATH=JSON`",
		remedy.SetFile:    "Set a value to a file's content: `PATH=FILE`",
	} {
		flags.Var(setFlag{option: option, args: &f.Set}, string(option), usage)
	}
	flags.BoolVar(&f.NoDeps, "no-deps", false, "Neither install nor require dependencies")
	flags.BoolVar(&f.NoHooks, "no-hooks", false, "Leave out a chart's hooks")
	flags.BoolVar(&f.OnlyCRDs, "only-crds", false, "Take only the CRDs")
	flags.BoolVar(&f.SkipCRDs, "skip-crds", false, "Leave the CRDs to someone else; check them and wait for them")
	completeFlag(cmd, "certs", cobra.FixedCompletions(ops.Issuers(), cobra.ShellCompDirectiveNoFileComp))
}

// addWithName is add for commands whose argument is not the install's name.
func (f *sourceFlags) addWithName(cmd *cobra.Command) {
	f.add(cmd)
	cmd.Flags().StringVar(&f.Name, "name", "", "The install's name (default: that of the package, chart or file)")
}

// addRegenerate is for the commands that change an install.
func (f *sourceFlags) addRegenerate(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.Regenerate, "regenerate", nil, "Make a chart's generated value again, and restart the install's pods that read it: `Secret/NAME[:KEY]`; repeatable")
}

func addCatalogFlag(cmd *cobra.Command, catalogs *[]string) {
	cmd.Flags().StringArrayVar(catalogs, "catalog", nil, "The `location` of a catalog: a directory, file, URL or image; repeatable, in order of preference")
}

// source checks the flags, and returns what they ask for.
func (a *app) source(f *sourceFlags, location string) (_ ops.Source, err error) {
	s := f.Source
	s.Location = location
	if err := checkSource(s); err != nil {
		return s, err
	}
	s.Namespace, err = a.namespace()
	return s, err
}

func checkSource(s ops.Source) error {
	inputs := slices.Concat([]string{s.Location}, s.ValueFiles, s.Catalogs)
	switch stdin := slices.Index(inputs, "-"); {
	case s.OnlyCRDs && s.SkipCRDs:
		return usagef("--only-crds and --skip-crds together would leave nothing")
	case s.Certs != "" && !slices.Contains(ops.Issuers(), s.Certs):
		return usagef("--certs takes davit or cert-manager")
	case stdin >= 0 && slices.Contains(inputs[stdin+1:], "-"):
		return usagef("standard input (-) can be read only once")
	}
	var problems []error
	// Dots are allowed, as Helm allows them in the name of a release.
	if s.Name != "" && (len(s.Name) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Subdomain(s.Name)) > 0) {
		problems = append(problems, usagef("%q is not a valid name for an install\nUse at most 63 lower-case letters, digits, and inner hyphens and dots.", s.Name))
	}
	if !slices.Equal(s.Watch, []string{ops.AllNamespaces}) {
		for _, namespace := range s.Watch {
			problems = append(problems, checkName("namespace to watch", namespace))
		}
	}
	return errors.Join(append(problems, s.Check())...)
}

// setFlag gathers the --set family in one list, because their order matters.
// It accepts anything: pflag would quote a refused value, which may be a secret.
type setFlag struct {
	option remedy.Option
	args   *[]ops.Assignment
}

func (f setFlag) String() string { return "" }
func (f setFlag) Type() string   { return "stringArray" }

func (f setFlag) Set(text string) error {
	*f.args = append(*f.args, ops.Assignment{Option: f.option, Text: text})
	return nil
}

package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/rights"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
)

// keysPrinted is raised by render.
var keysPrinted = finding.Define(finding.Definition{
	Code: "PrivateKeyPrinted", Severity: finding.Warning,
	Meaning: "`render` issued a serving certificate, so its output holds a private key and differs on each run.",
})

// objectList is a Kubernetes List, which kubectl reads.
type objectList struct {
	APIVersion string                       `json:"apiVersion"`
	Kind       string                       `json:"kind"`
	Items      []*unstructured.Unstructured `json:"items"`
}

type renderFlags struct {
	sourceFlags
	allow   waiversFlag
	explain string
	// installer is the account whose roles are printed in place of the objects.
	installer string
}

func (a *app) renderCommand() *cobra.Command {
	var flags renderFlags
	cmd := &cobra.Command{
		Use:   "render SOURCE [--explain [PATH]]",
		Short: "Print the objects that an install would have",
		Long: `Print the objects of SOURCE, and of its dependencies, as a YAML stream. It needs
no cluster. With -o json they come as one List.

` + sourceHelp,
		Example: `  # A bundle, with certificates from cert-manager, for a GitOps repository
  davit render ./bundle -n shop --certs cert-manager > operator.yaml

  # Only the CRDs of one version of a package
  davit render strimzi-kafka-operator --version 0.51.0 --only-crds

  # The roles for a ClusterExtension's service account
  davit render strimzi-kafka-operator -n kafka --installer-rbac installer

  # Why a value of a chart or a stack is what it is
  davit render stack.yaml --profile production --explain web.replicas`,
		Args: func(cmd *cobra.Command, args []string) error {
			if flags.explain == explainAll && len(args) == 2 {
				flags.explain, args = args[1], args[:1]
			}
			return exactArgs("SOURCE")(cmd, args)
		},
		ValidArgsFunction: a.completePackages(&flags.Catalogs),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.render(cmd.Context(), &flags, args[0]) },
	}
	flags.addWithName(cmd)
	flags.allow.add(cmd)
	addExplainFlag(cmd, &flags.explain)
	cmd.Flags().StringVar(&flags.installer, "installer-rbac", "", "Print the roles that this service `account` needs in order to install it, in place of the objects")
	cmd.MarkFlagsMutuallyExclusive("installer-rbac", "explain")
	cmd.Flags().BoolVar(&flags.UpdateLock, "update-lock", false, "Choose a stack's versions afresh, and write its lock file")
	return cmd
}

func (a *app) render(ctx context.Context, flags *renderFlags, location string) error {
	req, err := a.readingRequest(&flags.sourceFlags, location)
	if err != nil {
		return err
	}
	result, err := a.offlineLoader().Load(ctx, req)
	if err != nil {
		return err
	}
	findings := flags.allow.waive(result.Findings)
	if flags.explain != "" {
		return a.explainResult(result, flags.explain, findings)
	}
	if findings.Err() != nil {
		return &finding.Refusal{Findings: findings}
	}
	if req.UpdateLock {
		if err := a.writeLock(result); err != nil {
			return err
		}
	}
	if flags.installer != "" {
		printFindings(a.log, findings)
		return a.printInstallerRBAC(flags.installer, result.Releases)
	}
	var objects []*unstructured.Unstructured
	for _, rel := range result.Releases {
		filled, issued, err := certs.Fill(a.pull.settings.Rules().Release(rel), nil, time.Now())
		if err != nil {
			return err
		}
		for _, certificate := range issued {
			findings = append(findings, keysPrinted.On(certificate.Secret.String(), "the output holds this Secret's private key, which is new on each run").
				WithFix("Keep it out of version control, or use --certs cert-manager."))
		}
		objects = append(objects, objectsOf(filled, *a.connection.Namespace != "")...)
	}
	printFindings(a.log, findings)
	return a.printObjects(objects)
}

// printInstallerRBAC covers the dependencies too, which are installed with the same account.
func (a *app) printInstallerRBAC(account string, releases []*release.Release) error {
	if len(validation.IsDNS1123Subdomain(account)) > 0 {
		return usagef("--installer-rbac takes the name of a service account in the install's namespace, not %q", account)
	}
	var needs rights.Needs
	for _, rel := range releases {
		needs = append(needs, rights.ToInstall(rel, nil)...)
	}
	root := releases[len(releases)-1]
	if root.Origin.Format != release.FormatBundle {
		return usagef("--installer-rbac is for an operator's bundle, and the format of this source is %s", root.Origin.Format)
	}
	objects, err := needs.Grant(release.ID{Namespace: root.Namespace, Name: account}, "davit:installer:"+root.Namespace+":"+root.Name)
	if err != nil {
		return err
	}
	return a.printObjects(objects)
}

// objectsOf returns what a Release would write, hooks last. An object with no
// namespace gets the one that -n or its component names, so that kubectl would put
// it where install does. A lone chart's stay as helm template prints them, and a bundle's are placed already.
func objectsOf(rel *release.Release, namespaceGiven bool) []*unstructured.Unstructured {
	var objects, hooks []*unstructured.Unstructured
	homes := map[*unstructured.Unstructured]string{}
	for _, component := range rel.Components {
		home := cmp.Or(component.Namespace, rel.Namespace)
		for _, object := range component.Objects {
			if !object.External {
				objects, homes[object.Manifest] = append(objects, object.Manifest), home
			}
		}
		for _, hook := range component.Hooks {
			hooks, homes[hook.Manifest] = append(hooks, hook.Manifest), home
		}
	}
	all := slices.Concat(objects, hooks)
	if rel.Origin.Format == release.FormatChart || rel.Origin.Format == release.FormatBundle {
		return all
	}
	namespaced := release.GuessScope(all)
	for object, home := range homes {
		named := namespaceGiven || home != rel.Namespace
		if ref := release.RefOf(object); named && ref.Namespace == "" && namespaced(ref) {
			object.SetNamespace(home)
		}
	}
	return all
}

func (a *app) printObjects(objects []*unstructured.Unstructured) error {
	if a.output == outputJSON {
		return a.encode(objectList{APIVersion: "v1", Kind: "List", Items: orEmpty(objects)})
	}
	return manifest.Write(a.out, objects...)
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/mirror"
	"github.com/davit-k8s/davit/internal/release/relocate"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

type mirrorFlags struct {
	sourceFlags
	allow                            waiversFlag
	to, toArchive, fromArchive, out  string
	images, skipped, podsPullSecrets []string
	istio                            string
	istioFiles                       []string
	dryRun                           bool
}

func (a *app) mirrorCommand() *cobra.Command {
	var f mirrorFlags
	cmd := &cobra.Command{
		Use:   "mirror [SOURCE[@VERSION]...] --to REGISTRY | --to-archive FILE",
		Short: "Copy what installs need to a registry, or to an archive and from there",
		Long: `Copy what installing each SOURCE needs: its dependencies, a catalog of just those,
bundles, charts, the images that they name, and signatures. Digests are kept. What
is there already is skipped, so the same command resumes a run that was stopped.

A package alone means the version that install would choose. PACKAGE@RANGE means
every version in the range, and any that upgrades must pass through.

After a copy to a registry, --out holds the settings for --mirror-settings, and a
CatalogSource and a ClusterCatalog for each catalog.`,
		Example: `  # Straight to a registry
  davit mirror kuadrant-operator 'strimzi-kafka-operator@>=0.50' stack.yaml --to registry.example.com/mirror

  # Across an air gap
  davit mirror kuadrant-operator --to-archive kuadrant.tar
  davit mirror --from-archive kuadrant.tar --to registry.internal/mirror --registry-ca ca.crt
  davit install kuadrant-operator -n kuadrant --mirror-settings davit-mirror/settings.yaml`,
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: a.completePackages(&f.Catalogs),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.mirror(cmd.Context(), &f, args) },
	}
	f.add(cmd)
	f.allow.add(cmd)
	flags := cmd.Flags()
	flags.Lookup("version").Usage = "An exact version or a range, for each SOURCE that gives none"
	flags.StringVar(&f.to, "to", "", "Copy to the repositories below this `HOST[/PATH]`")
	flags.StringVar(&f.toArchive, "to-archive", "", "Copy to this tar `file`")
	flags.StringVar(&f.fromArchive, "from-archive", "", "Copy all that this `file` holds, in place of any SOURCE")
	flags.StringVar(&f.out, "out", "davit-mirror", "The `folder` for the settings and the catalogs' objects")
	flags.StringArrayVar(&f.images, "image", nil, "One more `image` to copy; repeatable")
	flags.StringVar(&f.istio, "istio", "", "Also copy the charts and images of this `version` of Istio")
	flags.StringArrayVar(&f.istioFiles, "istio-file", nil, "An IstioOperator `file` that decides Istio's images (default: the default and ambient profiles); repeatable")
	flags.StringArrayVar(&f.skipped, "skip-image", nil, "An `image`, or a host or repository of images, to leave out; repeatable")
	flags.StringArrayVar(&f.podsPullSecrets, "image-pull-secret", nil, "Have the settings give rewritten pods the pull secret of this `name`; repeatable")
	flags.BoolVar(&f.dryRun, "dry-run", false, "List what would be copied, and write nothing")
	return cmd
}

func (f *mirrorFlags) check(args []string) error {
	f.to = strings.TrimSuffix(fetch.TrimScheme(f.to), "/")
	selects := len(args)+len(f.images) > 0 || f.istio != ""
	switch {
	case f.to != "" && f.toArchive != "" || f.to == "" && f.toArchive == "" && !f.dryRun:
		return errors.New("give one of --to and --to-archive")
	case f.to != "" && !relocate.IsPrefix(f.to):
		return fmt.Errorf("--to takes a registry's HOST or HOST/PATH, such as registry.example.com/mirror, not %q", f.to)
	case strings.HasSuffix(f.to, ".tar"):
		return errors.New("--to takes a registry; for a file, use --to-archive")
	case f.fromArchive != "" && (selects || len(f.skipped) > 0):
		return errors.New("--from-archive copies the whole archive, so it takes no SOURCE, --istio, --image or --skip-image")
	case len(f.istioFiles) > 0 && f.istio == "":
		return errors.New("--istio-file needs --istio VERSION")
	case f.fromArchive == "" && !selects:
		return errors.New("name what to copy: a SOURCE, --istio, --image or --from-archive")
	case len(f.podsPullSecrets) > 0 && f.toArchive != "":
		return errors.New("--image-pull-secret goes into the settings, which are written with --to")
	}
	return mirror.Settings{ImagePullSecrets: f.podsPullSecrets}.Check()
}

func (a *app) mirror(ctx context.Context, f *mirrorFlags, args []string) error {
	if err := f.check(args); err != nil {
		return usageError{err}
	}
	if _, err := mirror.SettingsIn(f.out); err != nil && f.to != "" {
		return fmt.Errorf("%w\nMend the file, or choose another folder with --out", err)
	}
	result := &mirrorResult{DryRun: f.dryRun}
	cargo, err := a.gather(ctx, f, args, result)
	if err != nil {
		return err
	}
	defer cargo.Close()

	direct := a.fetchOptions()
	direct.Mirrors, direct.Policy, direct.Progress = nil, nil, nil
	registry := &mirror.Registry{Prefix: f.to, Fetcher: fetch.New(direct)}
	if f.to != "" {
		stranded, err := registry.Strands(ctx, cargo)
		if err != nil {
			return err
		}
		result.Findings = append(result.Findings, stranded...)
	}
	result.Findings = f.allow.waive(result.Findings).Sorted()
	if result.Findings.Err() != nil {
		return &finding.Refusal{Findings: result.Findings}
	}
	result.list(cargo, registry)
	switch {
	case f.dryRun:
	case f.toArchive != "":
		result.Files = []string{f.toArchive}
		err = a.showCopy(result, func(p *mirror.Progress) error { return cargo.WriteArchive(ctx, f.toArchive, p) })
	default:
		if err = a.showCopy(result, func(p *mirror.Progress) error { return registry.Load(ctx, cargo, p) }); err == nil {
			result.Files, err = registry.WriteFiles(cargo, f.out, mirror.Settings{RegistryCA: a.pull.settings.RegistryCA, ImagePullSecrets: f.podsPullSecrets})
		}
	}
	if err != nil {
		return err
	}
	return a.printMirror(result, f)
}

// gather works out the cargo, and notes in the result what it found and left out.
func (a *app) gather(ctx context.Context, f *mirrorFlags, args []string, result *mirrorResult) (*mirror.Cargo, error) {
	if f.fromArchive != "" {
		return mirror.OpenArchive(ctx, f.fromArchive)
	}
	// A mirror that was brought up to date from itself would never change.
	options := a.fetchOptions()
	isDestination := func(repository string) bool { return f.to != "" && relocate.Under(repository, f.to) }
	options.Mirrors = slices.DeleteFunc(slices.Clone(options.Mirrors), func(m relocate.Mirror) bool { return isDestination(m.Target) })
	if isDestination(options.Downloads) {
		options.Downloads = ""
	}
	selection := mirror.NewSelection(a.offlineLoader(), options)
	if err := a.selectSources(ctx, selection, f, args); err != nil {
		return nil, err
	}
	result.Findings = selection.Findings
	if err := result.Findings.Waive(finding.Waivers(f.allow), false).Err(); err != nil {
		return nil, err
	}
	selection.AddImages(f.images...)
	result.Skipped = selection.Exclude(f.skips)
	return selection.Gather(ctx)
}

func (a *app) selectSources(ctx context.Context, selection *mirror.Selection, f *mirrorFlags, args []string) (err error) {
	var req source.Request
	for _, arg := range args {
		flags, location := f.sourceFlags, arg
		if pkg, version, ok := strings.Cut(arg, "@"); ok && !strings.ContainsAny(pkg, `/\:`) && fetch.KindOf(arg) == fetch.Name {
			location, flags.Version = pkg, version
		}
		if req, err = a.readingRequest(&flags, location); err != nil {
			return err
		}
		if err := selection.Add(ctx, req); err != nil {
			return err
		}
	}
	if f.istio != "" {
		if err := a.selectIstio(ctx, selection, f.istio, f.istioFiles); err != nil {
			return err
		}
	}
	return selection.Complete(ctx, req)
}

func (f *mirrorFlags) skips(image string) bool {
	ref, err := name.ParseReference(image)
	return slices.ContainsFunc(f.skipped, func(skipped string) bool {
		skipped = fetch.TrimScheme(skipped)
		return skipped == image || err == nil && relocate.Under(ref.Context().Name(), skipped)
	})
}

package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/suggest"
)

type mirrorFlags struct {
	sourceFlags
	request ops.MirrorRequest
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

After a copy to a registry, --out has the settings for --mirror-settings, and a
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
	addAllowFlag(cmd, &f.request.Waivers)
	flags := cmd.Flags()
	flags.Lookup("version").Usage = "An exact version or a range, for each SOURCE that gives none"
	flags.StringVar(&f.request.To, "to", "", "Copy to the repositories below this `HOST[/PATH]`")
	flags.StringVar(&f.request.ToArchive, "to-archive", "", "Copy to this tar `file`")
	flags.StringVar(&f.request.FromArchive, "from-archive", "", "Copy all that this `file` contains, in place of any SOURCE")
	flags.StringVar(&f.request.Out, "out", "davit-mirror", "The `folder` for the settings and the catalogs' objects")
	flags.StringArrayVar(&f.request.Images, "image", nil, "One more `image` to copy; repeatable")
	flags.StringVar(&f.request.Istio, "istio", "", "Also copy the charts and images of this `version` of Istio")
	flags.StringArrayVar(&f.request.IstioFiles, "istio-file", nil, "An IstioOperator `file` that decides Istio's images (default: the default and ambient profiles); repeatable")
	flags.StringArrayVar(&f.request.Skipped, "skip-image", nil, "An `image`, or a host or repository of images, to leave out; repeatable")
	flags.StringArrayVar(&f.request.PullSecrets, "image-pull-secret", nil, "Have the settings give rewritten pods the pull secret of this `name`; repeatable")
	flags.BoolVar(&f.request.DryRun, "dry-run", false, "List what would be copied, and write nothing")
	return cmd
}

func checkMirror(r ops.MirrorRequest) error {
	selects := len(r.Sources)+len(r.Images) > 0 || r.Istio != ""
	switch {
	case r.To != "" && r.ToArchive != "" || r.To == "" && r.ToArchive == "" && !r.DryRun:
		return errors.New("give one of --to and --to-archive")
	case strings.HasSuffix(r.To, ".tar"):
		return errors.New("--to takes a registry; for a file, use --to-archive")
	case r.FromArchive != "" && (selects || len(r.Skipped) > 0):
		return errors.New("--from-archive copies the whole archive, so it takes no SOURCE, --istio, --image or --skip-image")
	case len(r.IstioFiles) > 0 && r.Istio == "":
		return errors.New("--istio-file needs --istio VERSION")
	case r.FromArchive == "" && !selects:
		return errors.New("name what to copy: a SOURCE, --istio, --image or --from-archive")
	case len(r.PullSecrets) > 0 && r.ToArchive != "":
		return errors.New("--image-pull-secret goes into the settings, which are written with --to")
	}
	return nil
}

func (a *app) mirror(ctx context.Context, f *mirrorFlags, args []string) (err error) {
	request := f.request
	request.Sources = args
	if err := checkMirror(request); err != nil {
		return usageError{err}
	}
	for _, location := range args {
		if request.Source, err = a.source(&f.sourceFlags, location); err != nil {
			return err
		}
	}
	result, err := a.ops().Mirror(ctx, request)
	if err != nil {
		return err
	}
	result.Findings = a.worded(result.Findings)
	return a.printMirror(result, request.ToArchive)
}

func (a *app) printMirror(r *ops.Mirrored, archive string) error {
	return a.print(r, func(w *term.Writer) {
		printFindings(a.log, r.Findings)
		for _, image := range r.Skipped {
			a.log.Printf("Left out %s\n", image)
		}
		if len(r.Packages) > 0 {
			table := term.NewTable("PACKAGE", "CATALOG", "VERSIONS")
			for _, p := range r.Packages {
				table.Row(p.Name, p.Catalog, strings.Join(p.Versions, ", "))
			}
			w.Table(table)
			w.Printf("\n")
		}
		if r.DryRun {
			table := term.NewTable("KIND", "SOURCE", "ATTACHED")
			for _, item := range r.Items {
				table.Row(item.Kind, item.Source, item.Attached)
			}
			w.Table(table)
			w.Printf("%s, %s. Nothing was written.\n", prose.Count(len(r.Items), "item"), prose.Size(r.Bytes))
			return
		}
		copied := len(slices.DeleteFunc(slices.Clone(r.Items), func(item ops.MirroredItem) bool { return !item.Copied }))
		w.Printf("Copied %d of %s (%s); %d there already.\n", copied, prose.Count(len(r.Items), "item"), prose.Size(r.CopiedBytes), len(r.Items)-copied)
		w.Printf("Wrote %s\n", strings.Join(r.Files, ", "))
		if archive != "" {
			w.Printf("Next: %s mirror --from-archive %s --to REGISTRY\n", a.self, suggest.ShellWord(archive))
			return
		}
		w.Printf("Next: pass --mirror-settings %s to install, upgrade or olm install.\n", suggest.ShellWord(r.Files[0]))
		for _, item := range r.Items {
			if item.Kind == "catalog" && item.Copied {
				w.Printf("The filtered catalog has no signature. For a signature policy: cosign sign --key KEY %s\n", item.Pinned())
			}
		}
	})
}

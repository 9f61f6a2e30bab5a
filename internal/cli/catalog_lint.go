package cli

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/lint"
)

type catalogLintFlags struct {
	from  string
	with  []string
	pull  bool
	allow waiversFlag
}

func (a *app) catalogLintCommand() *cobra.Command {
	var flags catalogLintFlags
	cmd := &cobra.Command{
		Use:   "lint CATALOG [--from OLD]",
		Short: "Find what is wrong with a catalog, before its users do",
		Long: `Check a catalog by opm's rules; a breach is a blocking finding. Then warn of what
opm lets through: versions that cannot upgrade, dependencies that nothing meets,
a CRD that two packages own, and upgrades that drop a CRD's field or version.

With --from it also names each version that the older catalog upgrades and this
one strands. The exit status is 3 if there are problems; notes alone are not problems.`,
		Example: `  davit catalog lint ./operators
  davit catalog lint ./catalog --from registry.example.com/acme/catalog:latest --pull`,
		Args: exactArgs("CATALOG"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.lintCatalog(cmd.Context(), args[0], &flags) },
	}
	cmd.Flags().StringVar(&flags.from, "from", "", "The `catalog` that this one takes the place of")
	cmd.Flags().StringArrayVar(&flags.with, "with", nil, "Another `catalog` that may meet dependencies; repeatable")
	cmd.Flags().BoolVar(&flags.pull, "pull", false, "Pull the bundles that are images, to compare their CRDs")
	cmd.Flags().Var(&flags.allow, "allow", "Do not count a finding as a problem: `CODE[:OBJECT]`; repeatable")
	return cmd
}

func (a *app) lintOptions(ctx context.Context, flags *catalogLintFlags) (options lint.Options, err error) {
	options.Progress = func(done, total int) {
		a.log.Live(term.Faint.Of(fmt.Sprintf("Checked %d of %d packages…", done, total)))
	}
	if flags.pull {
		options.Pull = a.pullBundle
	}
	if flags.from != "" {
		if options.From, err = a.openCatalog(ctx, flags.from); err != nil {
			return options, err
		}
	}
	if len(flags.with) > 0 {
		options.With, err = a.openCatalogs(ctx, flags.with)
	}
	return options, err
}

func (a *app) pullBundle(ctx context.Context, image string) (fs.FS, error) {
	files, err := a.fetcher().Image(ctx, image)
	if err != nil {
		return nil, err
	}
	return files.FS, nil
}

func (a *app) lintCatalog(ctx context.Context, location string, flags *catalogLintFlags) error {
	checked, err := a.openCatalog(ctx, location)
	if err != nil {
		return err
	}
	options, err := a.lintOptions(ctx, flags)
	if err != nil {
		return err
	}
	result, err := lint.Lint(ctx, checked, options)
	if a.log.Live(); err != nil {
		return err
	}
	root := folderOf(location, catalog.WrittenOf(checked).BlobFiles)
	for i, f := range result.Findings {
		if f.File != "" {
			result.Findings[i].File = filepath.Join(root, f.File)
		}
	}
	var problems bool
	result.Findings, problems = flags.allow.excuse(result.Findings)
	err = a.print(result, func(w *term.Writer) {
		printCatalogFindings(w, result.Findings)
		verdict := term.Green.Of("no problems")
		if problems {
			verdict = term.Red.Of(tally(result.Findings))
		}
		w.Printf("Checked %s with %s: %s.\n", prose.Count(result.Packages, "package"), prose.Count(result.Bundles, "bundle"), verdict)
	})
	if err == nil && problems {
		return errProblems
	}
	return err
}

// folderOf returns what to put before a catalog's files so that an editor can
// open them. It is empty for an archive or an image.
func folderOf(location string, blobFiles []string) string {
	switch info, err := os.Stat(location); {
	case err != nil:
		return ""
	case info.IsDir():
		return location
	case len(blobFiles) == 1 && blobFiles[0] == info.Name():
		return filepath.Dir(location)
	}
	return ""
}

func tally(findings finding.List) string {
	warnings := 0
	for _, f := range findings {
		if f.Severity == finding.Warning && !f.Waived {
			warnings++
		}
	}
	return fmt.Sprintf("%d blocking, %s", len(findings.Blocking()), prose.Count(warnings, "warning"))
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) searchCommand() *cobra.Command {
	var catalogs []string
	cmd := &cobra.Command{
		Use:   "search [TEXT]",
		Short: "List the packages of catalogs",
		Long: `List the packages whose name, description, provider or keywords contain every
word of TEXT, or all of them. Each is shown with the newest version of its
default channel. With --catalog or DAVIT_CATALOG, no cluster is needed.`,
		Example: `  davit search postgres
  davit search --catalog community-operators/operators -o json`,
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.search(cmd.Context(), catalogs, strings.Join(args, " "))
		},
	}
	addCatalogFlag(cmd, &catalogs)
	return cmd
}

func (a *app) search(ctx context.Context, named []string, text string) error {
	result, err := a.ops().Search(ctx, named, text)
	if err != nil {
		return err
	}
	result.Findings = a.worded(result.Findings)
	printFindings(a.log, result.Findings)
	if len(result.Packages) == 0 {
		a.log.Printf("%s\n", strings.TrimSpace(fmt.Sprintf("No package matches %q. %s", text, result.Hint)))
	}
	return a.print(result, func(w *term.Writer) { printPackages(w, result.Packages, result.Catalogs > 1) })
}

func printPackages(w *term.Writer, rows []ops.Match, withCatalog bool) {
	if len(rows) == 0 {
		return
	}
	titles := []string{"NAME", "VERSION", "CHANNEL"}
	if withCatalog {
		titles = append(titles, "CATALOG")
	}
	table := term.NewTable(append(titles, "DESCRIPTION")...)
	table.Clip = true
	for _, row := range rows {
		cells := []any{row.Name, row.Version, row.DefaultChannel}
		if withCatalog {
			cells = append(cells, row.Catalog)
		}
		description := cmp.Or(row.Description, row.DisplayName)
		if row.Deprecation != "" {
			description = "(deprecated) " + description
		}
		table.Row(append(cells, description)...)
	}
	w.Table(table)
}

package cli

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

type crdCheckFlags struct {
	sourceFlags
	from, fromVersion string
	allow             waiversFlag
}

type crdCheckOutput struct {
	CRDs     []string     `json:"crds"`
	Findings finding.List `json:"findings"`
}

func (a *app) crdCheckCommand() *cobra.Command {
	var flags crdCheckFlags
	cmd := &cobra.Command{
		Use:   "check SOURCE [--from OLD]",
		Short: "Say what a release's CRDs would do to stored objects",
		Long: `Run the cluster's objects through the CRDs of SOURCE, with the API server's own
pruning, defaulting, validation and CEL. It reports each value that would be
dropped and each object that would become invalid, and writes nothing.

With --from it needs no cluster: it compares SOURCE with an older release, and
reports what could harm any object that the older one accepts.

The exit status is 3 if there are problems; notes alone are not problems.

` + sourceHelp,
		Example: `  # Before an upgrade, or a GitOps sync
  davit crd check strimzi-kafka-operator --version 1.0.0

  # In an operator's own CI
  davit crd check ./config/crd --from ./last-release/crd`,
		Args:              exactArgs("SOURCE"),
		ValidArgsFunction: a.completePackages(&flags.Catalogs),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.crdCheck(cmd.Context(), &flags, args[0]) },
	}
	flags.addWithName(cmd)
	flags.allow.add(cmd)
	cmd.Flags().StringVar(&flags.from, "from", "", "Compare with this older `source`, and use no cluster")
	cmd.Flags().StringVar(&flags.fromVersion, "from-version", "", "The `version` of --from, if that is a package or a chart in a repository")
	for _, name := range []string{"only-crds", "skip-crds", "no-deps"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
	return cmd
}

func (a *app) crdCheck(ctx context.Context, flags *crdCheckFlags, location string) error {
	if flags.fromVersion != "" && flags.from == "" {
		return usagef("--from-version needs --from")
	}
	if flags.from == "-" && location == "-" {
		return usagef("standard input (-) can be read only once")
	}
	next, err := a.crdsOf(ctx, flags.sourceFlags, location)
	if err != nil {
		return err
	}
	var findings finding.List
	if flags.from == "" {
		findings, err = a.checkAgainstCluster(ctx, next)
	} else {
		findings, err = a.checkAgainstRelease(ctx, flags, next)
	}
	if err != nil {
		return err
	}
	for i, f := range findings {
		if f.Code == check.ValueDropped {
			findings[i].Fix = fmt.Sprintf("Move or clear the value first, or accept the loss with %s. The upgrade itself will then ask for a backup.", f.Code.Allow(path.Base(f.Object)))
		}
	}
	findings, problems := flags.allow.excuse(findings)
	out := crdCheckOutput{CRDs: orEmpty(slices.Sorted(maps.Keys(next))), Findings: findings}
	err = a.print(out, func(w *term.Writer) {
		printFindings(w, out.Findings)
		verdict := term.Green.Of("no problems")
		if problems {
			verdict = term.Red.Of("problems found")
		}
		w.Printf("Checked %s: %s.\n", prose.Count(len(next), "CRD"), verdict)
	})
	if err == nil && problems {
		return errProblems
	}
	return err
}

// crdsOf returns the CRDs of a source, by name.
func (a *app) crdsOf(ctx context.Context, flags sourceFlags, location string) (map[string]*versions.CRD, error) {
	flags.NoDeps, flags.onlyCRDs, flags.skipCRDs = true, false, false
	req, err := a.readingRequest(&flags, location)
	if err != nil {
		return nil, err
	}
	result, err := a.offlineLoader().Load(ctx, req)
	if err != nil {
		return nil, err
	}
	// What would stop an install matters here only if it leaves nothing to check.
	if len(result.Releases) == 0 {
		return nil, &finding.Refusal{Findings: result.Findings}
	}
	crds := map[string]*versions.CRD{}
	for _, component := range result.Root().Components {
		for _, object := range component.Objects {
			if !release.RefOf(object.Manifest).IsCRD() {
				continue
			}
			crd, err := versions.FromUnstructured(object.Manifest)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", location, err)
			}
			crds[crd.Name] = crd
		}
	}
	if len(crds) == 0 {
		a.log.Printf("%s has no CRDs.\n", location)
	}
	return crds, nil
}

func (a *app) checkAgainstRelease(ctx context.Context, flags *crdCheckFlags, next map[string]*versions.CRD) (finding.List, error) {
	oldFlags := flags.sourceFlags
	oldFlags.Version = flags.fromVersion
	old, err := a.crdsOf(ctx, oldFlags, flags.from)
	if err != nil {
		return nil, err
	}
	return check.CompareAll(old, next), nil
}

func (a *app) checkAgainstCluster(ctx context.Context, crds map[string]*versions.CRD) (finding.List, error) {
	client, err := a.client()
	if err != nil {
		return nil, fmt.Errorf("%w\nTo compare two releases with no cluster, pass --from OLD.", err)
	}
	var (
		mu       sync.Mutex
		findings finding.List
	)
	err = kube.EachOf(ctx, objects.MaxSweeps, slices.Collect(maps.Values(crds)), func(ctx context.Context, next *versions.CRD) error {
		live, err := migrate.Get(ctx, client, next.Name)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		next, overridden := versions.ApplyOverrides(live, next)
		verdict, err := migrate.Scan(ctx, client, live, next)
		mu.Lock()
		defer mu.Unlock()
		findings = slices.Concat(findings, overridden, verdict)
		return err
	})
	return findings, err
}

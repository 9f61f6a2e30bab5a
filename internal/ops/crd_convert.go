package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/crd/worktree"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/kustomize"
)

// Rules is the conversions of some rules files.
type Rules = rules.Set

// ReadRules reads and checks rules files.
func ReadRules(files ...string) (Rules, error) {
	var all Rules
	for _, file := range files {
		data, err := manifest.ReadPath(file)
		if err != nil {
			return nil, fmt.Errorf("read the rules: %w", err)
		}
		set, err := rules.Parse(file, data)
		if err != nil {
			return nil, err
		}
		all = all.Join(set)
	}
	return all, nil
}

// unusedRules returns the warning for rules that were given to a plan which converts nothing.
func unusedRules(set Rules, changes []Change) finding.List {
	if len(set) == 0 || slices.ContainsFunc(changes, func(c Change) bool { return c.Action == plan.Convert || c.Action == plan.Repair }) {
		return nil
	}
	return finding.List{convert.RulesUnused.On("", "the rules are not used: no object needs them, its CRD does not change, or a webhook converts it").
		WithFix("Check their group, kind, from and to, or leave them out.")}
}

// ConversionRequest asks to take manifests to another version of their CRDs.
type ConversionRequest struct {
	// Paths is files and folders.
	Paths []string
	// CRDs is a source whose CRDs stand in for the cluster's, if it has a Location.
	CRDs Source
	// To is empty for the version that the rules name, or else the storage version.
	To string
}

// FileChange is what a conversion does to one file.
type FileChange struct {
	Path  string `json:"path"`
	Hunks []Hunk `json:"hunks"`
}

// Hunk is some lines, without their ends and with passwords hidden, and those that replace them.
type Hunk struct {
	Line    int      `json:"line"`
	Removed []string `json:"removed"`
	Added   []string `json:"added"`
}

// Offline returns a Cluster for the one operation that changes only files, and connects by itself if it must: PlanConversion.
func (c *Client) Offline() *Cluster { return &Cluster{Client: c} }

// PlanConversion plans to rewrite manifests in place. If one is refused, no file is written.
func (c *Cluster) PlanConversion(ctx context.Context, r ConversionRequest, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		converter, err := c.converter(ctx, r, o.Rules)
		if err != nil {
			return nil, err
		}
		files, err := worktree.Convert(ctx, converter, r.Paths...)
		if err != nil {
			return nil, err
		}
		work := conversionOf(converter, files, o)
		if work.findings = append(work.findings, converter.Misspelt()...); work.findings.Waive(o.Waivers, true).Err() == nil {
			builds, err := worktree.ProveBuilds(ctx, converter, kustomize.BuildUnrestricted, files, r.Paths...)
			if err != nil {
				return nil, err
			}
			work.findings = append(work.findings, builds...)
		}
		work.run = func(ctx context.Context, _ *backup.Saved) (finding.List, error) {
			return nil, worktree.Write(ctx, files)
		}
		return c.planProcedure(work, o), nil
	})
}

// ConvertInput converts standard input. The text is nil if a finding blocks.
func (c *Client) ConvertInput(ctx context.Context, r ConversionRequest, o Options) (text []byte, changed bool, _ finding.List, _ error) {
	converter, err := c.converter(ctx, r, o.Rules)
	if err != nil {
		return nil, false, nil, err
	}
	data, err := io.ReadAll(io.LimitReader(c.config.Stdin, manifest.MaxSize+1))
	if err != nil || len(data) > manifest.MaxSize {
		return nil, false, nil, errors.Join(err, errors.New("standard input cannot be read, or is too large; convert its files in place"))
	}
	file, text, err := worktree.ConvertText(ctx, converter, "stdin", data)
	if err != nil {
		return nil, false, nil, err
	}
	found := c.Offline().planProcedure(conversionOf(converter, []*worktree.File{file}, o), o).Findings
	if found.Err() != nil {
		text = nil
	}
	return text, len(file.Hunks) > 0, found, nil
}

func (c *Client) converter(ctx context.Context, r ConversionRequest, set Rules) (*convert.Converter, error) {
	crds, err := c.crdsToConvertBy(ctx, r.CRDs)
	if err != nil {
		return nil, err
	}
	if len(crds) == 0 {
		return nil, remedy.Add(errors.New("there is no CRD to convert by"), "Name a source that has the CRDs with %s.", remedy.CRDs.Is("SOURCE"))
	}
	if r.To != "" && !slices.ContainsFunc(crds, func(crd *versions.CRD) bool { return versions.Serves(crd, r.To) }) {
		return nil, remedy.Add(fmt.Errorf("no CRD serves a version %s", r.To), "Check it, or name the release that brings it with %s.", remedy.CRDs.Is("SOURCE"))
	}
	return convert.New(crds, set, r.To), nil
}

func (c *Client) crdsToConvertBy(ctx context.Context, source Source) ([]*versions.CRD, error) {
	if source.Location != "" {
		byName, err := c.crdsOf(ctx, source)
		return slices.SortedFunc(maps.Values(byName), func(a, b *versions.CRD) int { return strings.Compare(a.Name, b.Name) }), err
	}
	client, err := c.config.Connect()
	if err != nil {
		return nil, remedy.Add(err, "To convert with no cluster, pass %s.", remedy.CRDs.Is("SOURCE"))
	}
	return migrate.List(ctx, client)
}

func conversionOf(converter *convert.Converter, files []*worktree.File, o Options) procedure {
	work := procedure{keepsData: true}
	var identity []any
	var converted []convert.Object
	byRules := false
	for _, file := range files {
		work.findings, converted = append(work.findings, file.Findings...), append(converted, file.Objects...)
		for _, object := range file.Objects {
			note := fmt.Sprintf("%s:%d, from %s to %s", file.Name, object.Line, object.From, object.To)
			if byRules = byRules || object.ByRules; object.Reference {
				note = "a reference or a patch at " + note
			}
			work.changes = append(work.changes, row(plan.Convert, object.Ref, note))
		}
		if len(file.Hunks) > 0 {
			work.details.Files = append(work.details.Files, fileChangeOf(file))
			identity = append(identity, file.Name, fmt.Sprintf("%x", file.Sum), file.Hunks)
		}
	}
	work.findings = append(work.findings, converter.Unchecked(converted)...)
	if work.identity = identity; !byRules && len(work.changes) > 0 && work.findings.Err() == nil {
		work.findings = append(work.findings, unusedRules(o.Rules, nil)...)
	}
	return work
}

func fileChangeOf(file *worktree.File) FileChange {
	change := FileChange{Path: file.Name}
	for _, h := range file.Hunks {
		hide := redact.Hider(h.Passwords)
		shown := func(lines []string) []string {
			hidden := make([]string, len(lines))
			for i, line := range lines {
				hidden[i] = hide(strings.TrimPrefix(strings.TrimRight(line, "\r\n"), "\ufeff"))
			}
			return hidden
		}
		change.Hunks = append(change.Hunks, Hunk{Line: h.Line, Removed: shown(h.Removed), Added: shown(h.Added)})
	}
	return change
}

package resolve

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// Resolve chooses the best bundle of the package whose needs can be met, and
// the bundles that meet them. Other installs are never changed.
func Resolve(ctx context.Context, req Request) (Result, error) {
	w, err := newWorld(req)
	if err != nil {
		return Result{}, err
	}
	roots, refusal, err := w.roots(ctx)
	if len(roots) == 0 {
		return Result{Findings: refusal, Unreachable: w.unreachable}, err
	}
	result, err := w.resolve(ctx, roots)
	if err != nil || w.current == nil || len(roots) == 1 || len(w.Companions) == 0 || result.moves() {
		return result, err
	}
	if joint, found, err := w.together(ctx, roots); found || err != nil {
		return joint, err
	}
	return result, nil
}

func (r Result) moves() bool { return len(r.Steps) > 0 && r.Steps[len(r.Steps)-1].Catalog != noCatalog }

// roots returns the bundles that would do for the request, best first, or why there is none.
func (w *world) roots(ctx context.Context) ([]candidate, finding.List, error) {
	listings, err := w.listingsOf(ctx, w.Package)
	if err != nil {
		return nil, nil, err
	}
	roots, refusal := w.Policy.roots(w, listings)
	if len(roots) == 0 && refusal == nil {
		refusal, err = w.notFound(ctx, listings)
	}
	return roots, refusal, err
}

// Dependencies is Resolve for a bundle that comes from no catalog. It ignores
// the request's Package, Channels and Version, and asks no catalog if every need is met.
func Dependencies(ctx context.Context, req Request, b *catalog.Bundle) (Result, error) {
	req.Package, req.Channels, req.Version = b.Package, nil, ""
	w, err := newWorld(req)
	if err != nil {
		return Result{}, err
	}
	return w.resolve(ctx, []candidate{{node: &node{Bundle: b, offers: catalog.Offers(b.Properties)}}})
}

// resolve takes the first root that can be installed, leaving until last those that break a dependent.
func (w *world) resolve(ctx context.Context, roots []candidate) (Result, error) {
	var harmless, harmful []candidate
	for _, root := range roots {
		if len(w.breaks(root.node)) == 0 {
			harmless = append(harmless, root)
		} else {
			harmful = append(harmful, root)
		}
	}
	s, best := w.newSearch(w.others), roots[0]
	var bestFailed *failure
	for _, root := range slices.Concat(harmless, harmful) {
		picks, failed, err := s.solve(ctx, root)
		if errors.Is(err, errTooHard) {
			return Result{Findings: finding.List{tooHard(root.node)}}, nil
		}
		if err != nil {
			return Result{}, err
		}
		if root == best {
			bestFailed = failed
		}
		if failed != nil {
			continue
		}
		result := s.result(picks)
		result.Findings = slices.Concat(result.Findings, w.breaks(root.node), w.cautions(root))
		if root != best {
			result.Findings = append(result.Findings, w.passedOver(ctx, best, root, bestFailed))
		}
		return result, nil
	}
	refusal := w.explain(ctx, best.node, bestFailed)
	if len(roots) > 1 {
		refusal.Cause += ". No other allowed version can be installed either"
	}
	return Result{Findings: finding.List{refusal}}, nil
}

func (w *world) passedOver(ctx context.Context, best, chosen candidate, failed *failure) finding.Finding {
	var why finding.Finding
	if failed != nil {
		why = w.explain(ctx, best.node, failed)
	} else {
		why = w.breaks(best.node)[0]
	}
	return OlderVersionChosen.On(w.Package, "chose %s, not %s: %s", chosen.Version, best.Version, why.Cause).WithRemedy(why.Remedy)
}

// breaks returns a finding for each need of another install that the current
// version meets, and that nothing would meet once next has replaced it.
func (w *world) breaks(next *node) finding.List {
	if w.current == nil {
		return nil
	}
	var broken finding.List
	for _, dependent := range w.others {
		for _, n := range w.needsLost(dependent, w.current, next) {
			broken = append(broken, BreaksDependent.On(dependent.install.String(),
				"the installed %s needs %s, which %s does not meet", dependent, n, next).
				WithFix("To move both, add %s here, then run: %s", BreaksDependent.Allow(""), move("upgrade", dependent.install)))
		}
	}
	return broken
}

func (w *world) needsLost(dependent, old, next *node) []*need {
	namespace := dependent.install.Namespace
	if !old.counts(namespace) && !slices.Contains(dependent.install.DependsOn, old.install.ID) {
		return nil
	}
	// What cannot be read of an installed bundle's needs cannot be protected.
	needs, _ := w.needsOf(dependent)
	return slices.DeleteFunc(slices.Clone(needs), func(n *need) bool {
		return !n.metBy(old) || n.metBy(next) || slices.ContainsFunc(w.others, func(other *node) bool {
			return other != old && other.counts(namespace) && n.metBy(other)
		})
	})
}

// cautions is what the command line lets through and the other policies do not.
func (w *world) cautions(root candidate) finding.List {
	if w.Policy.exclusive() {
		return nil
	}
	var cautions finding.List
	for _, other := range w.others {
		if w.current == nil && other.Package == w.Package && other.install.Serves(w.ID.Namespace) {
			overlap := ScopesOverlap.On(w.Package, "%s already watches namespace %s, as install %s", other, w.ID.Namespace, other.install).
				WithFix("Give each install its own namespaces with %s, or the two will reconcile the same objects.", remedy.Watch)
			if other.install.Manager != nil {
				// OLM allows a package one owner.
				overlap = overlap.As(finding.Blocking).WithFix("Change that one instead: %s", move("upgrade", other.install))
			}
			cautions = append(cautions, overlap)
		}
	}
	if w.current == nil || root.from == nil || root.Version.Equals(w.current.Version) {
		return cautions
	}
	if !w.successors(root.from, root.from.channels([]string{root.channel}))[root] {
		bypassed := UpgradeEdgeBypassed.On(w.Package, "no edge leads straight from the installed %s to %s", w.current.Version, root.Version).
			WithFix("To follow the publisher's edges, run: %s", w.ID.Command("upgrade"))
		// A version that is named is asked for, and CRDs alone run no migration that could be skipped.
		if _, err := semver.Parse(strings.TrimPrefix(w.Version, "v")); err == nil || w.current.install.OnlyCRDs {
			bypassed = bypassed.As(finding.Warning)
		}
		cautions = append(cautions, bypassed)
	}
	return cautions
}

// result orders the picks, of which the first is the root, so that dependencies come first.
func (s *search) result(picks []*pick) Result {
	var result Result
	pending := make(map[*node]*pick, len(picks))
	for _, p := range picks {
		pending[p.node] = p
	}
	idOf := func(n *node) release.ID {
		switch {
		case n == picks[0].node:
			return s.ID
		case n.install != nil:
			return n.install.ID
		default:
			return release.ID{Namespace: s.ID.Namespace, Name: n.Package}
		}
	}
	var visit func(p *pick)
	visit = func(p *pick) {
		delete(pending, p.node)
		step := Step{ID: idOf(p.node), Bundle: p.Bundle, Catalog: p.catalog(), Channel: p.channel}
		for _, n := range p.needs {
			provider := providerAmong(n, picks, s.installed)
			switch {
			case provider == nil && !n.metByAPIs(s.served):
				result.Findings = append(result.Findings, DependencySkipped.On(p.Package, "%s needs %s, which is not installed", p, n).
					WithFix("Install it yourself.").Or("Or leave out %s.", remedy.NoDeps))
			case provider != nil && provider != p.node && !slices.Contains(step.DependsOn, idOf(provider)):
				step.DependsOn = append(step.DependsOn, idOf(provider))
			}
			if next := pending[provider]; next != nil {
				visit(next)
			}
		}
		result.Steps = append(result.Steps, step)
		result.Findings = append(result.Findings, s.remarks(p, step.ID)...)
	}
	visit(picks[0])
	if slices.ContainsFunc(result.Findings, finding.Finding.Blocks) {
		result.Steps = nil
	}
	return result
}

// remarks is what there is to say about a chosen bundle.
func (s *search) remarks(p *pick, id release.ID) finding.List {
	var remarks finding.List
	if p.unreadable != nil && s.NoDeps {
		remarks = append(remarks, DependencySkipped.On(p.Package, "the dependencies of %s cannot be read: %v", p, p.unreadable).
			WithFix("See the operator's own documentation for what it needs."))
	}
	taken := id == s.ID || slices.ContainsFunc(s.others, func(other *node) bool { return other.install.ID == id })
	if p.by != nil && taken {
		remarks = append(remarks, DependencyConflict.On(p.by.Package, "%s needs %s, but the name %s belongs to an install of another package", p.by, p, id).
			WithFix("Install %s first, with %s.", p.Package, remedy.Name))
	}
	if p.from == nil {
		return remarks
	}
	return slices.Concat(remarks, p.from.deprecations(p.candidate), p.from.Findings)
}

func (l *listing) deprecations(c candidate) finding.List {
	var found finding.List
	deprecated := func(what, notice string) {
		if notice != "" {
			found = append(found, Deprecated.On(l.Name, "%s is deprecated: %s", what, oneLine(notice)))
		}
	}
	deprecated("the package", l.Deprecation)
	if channel := l.Channel(c.channel); channel != nil {
		deprecated("channel "+c.channel, channel.Deprecation)
	}
	deprecated("version "+c.Version.String(), c.Deprecation)
	return found
}

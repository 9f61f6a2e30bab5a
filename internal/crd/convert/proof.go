package convert

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// proof is one manifest's conversion, and what the API server's own code says of the result.
type proof struct {
	*document
	route   route
	kind    *kind
	ref     release.Ref
	at      rules.Path
	given   map[string]any
	partial bool
}

// convert reports false if the rules give no result.
func (p proof) convert(ctx context.Context) (rules.Result, bool) {
	result, err := p.route.run(ctx, p.given, p.partial)
	if err == nil && p.route.rules != nil && (p.route.from == p.route.to || p.route.from == "") && !p.route.settled(ctx, result.Object, p.partial) {
		err = errNotIdempotent
	}
	if why := p.doubt(ctx, result); why != "" {
		p.findings = append(p.findings, notConverted(p.file, p.lineOf(p.at), "%s stays as it is, because %s", p.kind.crd.Spec.Names.Kind, why))
		return result, false
	}
	refusal, byRule := errors.AsType[*rules.RefusalError](err)
	switch {
	case err == nil:
		if p.prove(ctx, result.Object); p.partial && p.route.rules.HasRules() && !p.file.Built {
			p.findings = append(p.findings, NotConverted.On(p.file.Name, "the patch needs no change of its own, but is not proven, because the object that it applies to is not at hand").
				At(p.file.Name, p.lineOf(p.at)).WithFix("Check what it builds."))
		}
	case p.partial:
		// A rule may need values that only the patch's base has.
		p.findings = append(p.findings, notConverted(p.file, p.lineOf(p.at), "the patch stays as it is, because %v", err))
	case byRule && !refusal.Stated && variable.MatchString(textAt(p.given, refusal.At...)):
		p.note(computesVariable(p.ref.String(), refusal.At), refusal.At.String())
	case byRule:
		p.note(RefusalOf(p.ref.String(), "", err), refusal.At.String())
	default:
		p.note(RefusalOf(p.ref.String(), "", err), "")
	}
	return result, err == nil
}

// note places a finding at the first value that a path stands for.
func (p proof) note(f finding.Finding, path string) {
	at := p.at
	pattern, _ := rules.ParsePath(path) // A path that cannot be read leaves the object's own line.
	for _, match := range pattern.Matches(p.given) {
		if _, exists := match.In(p.given); exists {
			at = p.at.To(match...)
			break
		}
	}
	p.findings = append(p.findings, f.At(p.file.Name, p.lineOf(at)))
}

// source returns the schema that the manifest was written for, or nil if the CRD no longer has it.
func (p proof) source() *check.Prover {
	if compile := p.kind.provers[p.route.from]; compile != nil && p.route.from != p.route.to {
		if prover, err := compile(); err == nil {
			return prover
		}
	}
	return nil
}

func (p proof) prove(ctx context.Context, result map[string]any) {
	target, object := p.route.target, p.ref.String()
	stored, dropped := target.Stored(result)
	for _, path := range dropped {
		p.noteDropped(path)
	}
	if p.noteUnstored(result, dropped); p.partial {
		return
	}
	stored["apiVersion"] = versions.APIVersion(p.kind.crd, p.route.to)
	var known []check.Violation
	violations, source := target.Violations(ctx, stored), p.source()
	if len(violations) > 0 && source != nil {
		known = source.Violations(ctx, source.Defaulted(p.given))
	}
	for _, v := range violations {
		if !slices.Contains(known, v) && !isSubstituted(result, v.Path) {
			p.note(check.ObjectInvalid.On(object, "would be invalid in version %s at %s: %s", p.route.to, v.Path, v.Rule).
				WithFix("Correct the value first.").Or("Or give %s a rule for it, or go ahead with %s.", remedy.Rules, check.ObjectInvalid.Allow(object)), v.Path)
		}
	}
	if source != nil {
		p.proveDefaults(ctx, source, stored)
	} else if p.route.from != "" && p.route.from != p.route.to && p.Only == nil {
		p.noteDefaults(result, stored)
	}
}

func (p proof) noteDropped(path string) {
	if _, directive, _ := strings.Cut(path, ".$"); p.partial && directive != "" {
		return
	}
	object, crd := p.ref.String(), p.kind.crd
	f := check.ValueDropped.On(object, "would lose %s, which version %s does not keep", path, p.route.to).WithFix("Move or remove the value first.")
	// The file keeps it, so no backup is needed.
	f.LosesData = false
	if source := p.source(); source != nil && slices.Contains(source.Missing(p.given, source.Pruned(p.given)), path) {
		f = check.ValueDropped.On(object, "has %s, which neither %s nor %s keeps", path, p.route.from, p.route.to).As(finding.Warning).WithFix("Check its spelling, or remove it.")
	} else if draft := check.Draft(crd, p.route.from, crd, p.route.to, path); draft != "" && p.route.from != "" {
		f = f.Or("If the field was renamed, add %s, with this in RULES: %s", remedy.Rules.Is("RULES"), draft)
	} else {
		f = f.Or("Or give %s a rule that moves or drops it.", remedy.Rules)
	}
	p.note(f, path)
}

// proveDefaults finds the fields that the manifest leaves out, and that would get another value than they do now.
func (p proof) proveDefaults(ctx context.Context, source *check.Prover, stored map[string]any) {
	meant, err := p.route.run(ctx, source.Defaulted(p.given), false)
	if err != nil {
		return
	}
	if meant.Object["apiVersion"] = stored["apiVersion"]; manifest.Equal(meant.Object, stored) {
		return
	}
	for _, path := range p.route.target.Missing(p.route.target.Pruned(meant.Object), stored) {
		p.note(check.DefaultFlips.On(p.ref.String(), "leaves out %s, whose default in %s is not the one in %s", path, p.route.to, p.route.from).
			WithFix("Set the field first.").Or("Or give %s a default for it, or accept the new one with %s.", remedy.Rules, check.DefaultFlips.Allow(p.ref.String())), path)
	}
}

// noteUnstored warns of the values that a cluster with this CRD would prune, since it still stores another version.
func (p proof) noteUnstored(result map[string]any, dropped []string) {
	crd, storage := p.kind.crd, versions.Storage(p.kind.crd)
	if storage == p.route.to || versions.HasWebhook(crd) || p.Only != nil || len(dropped) > 0 {
		return
	}
	if prover, err := p.kind.provers[storage](); err == nil {
		if _, lost := prover.Stored(result); len(lost) > 0 {
			p.note(check.FieldNotCarried.On(p.ref.String(), "would lose %s if it is applied while the CRD stores %s", prose.Some(lost, 3), storage).As(finding.Warning).
				WithFix("Convert the stored objects to %s before you apply it.", p.route.to), "")
		}
	}
}

// noteDefaults warns of the defaults that cannot be compared with those of the old version. The status is not the manifest's to set.
func (p proof) noteDefaults(result, stored map[string]any) {
	paths := slices.DeleteFunc(p.route.target.Missing(stored, result), func(path string) bool { return path == ".apiVersion" || strings.HasPrefix(path, ".status") })
	if len(paths) > 0 {
		p.note(check.DefaultFlips.On(p.ref.String(), "leaves out %s, which %s gives a default; the CRD no longer says whether %s gave the same", prose.Some(paths, 3), p.route.to, p.route.from).
			As(finding.Warning).WithFix("To compare them, name a release that has both versions with %s.", remedy.CRDs.Is("SOURCE")), "")
	}
}

// isSubstituted reports whether a value is a variable, such as Flux fills in before it applies.
func isSubstituted(object map[string]any, path string) bool {
	pattern, _ := rules.ParsePath(path) // A path that cannot be read matches only the object.
	return slices.ContainsFunc(pattern.Matches(object), func(match rules.Path) bool { return strings.Contains(textAt(object, match...), "${") })
}

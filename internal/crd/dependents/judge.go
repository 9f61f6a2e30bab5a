package dependents

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// The findings about dependents.
var (
	VersionNeeded = finding.Define(finding.Definition{
		Code: "VersionNeeded", Severity: finding.Blocking,
		Meaning: "A version that is about to go is named by a Helm release, an install, a GitOps inventory, an owner reference, an autoscaler, a webhook or a policy. A warning for an install that cannot move first.",
	})
)

// Change is a CRD that stops serving some versions.
type Change struct {
	Live, Next *versions.CRD
	// Leaving is those versions. What names only another that is not served was stranded before.
	Leaving []string
	// Abrupt means that nothing can move first, since no version that stays is served yet, or storage would not keep its fields.
	Abrupt bool
}

// Consent is what the user lets davit repair.
type Consent struct {
	Owners, Helm bool
	// Backup means that Helm's records are saved first.
	Backup bool
	// Rules convert the manifests in those.
	Rules rules.Set
}

// Repair is one thing that is repaired, in words.
type Repair struct {
	Ref  release.Ref
	Note string
}

// Stranded returns the dependents that a change leaves with no version.
func (f *Found) Stranded(change Change) []Dependent {
	return slices.DeleteFunc(f.Of(change.Next.Name), func(d Dependent) bool {
		return !d.StrandedBy(change.Next) || !slices.ContainsFunc(d.Versions, func(name string) bool { return slices.Contains(change.Leaving, name) })
	})
}

// Judge returns what stands in the way of a change, and what is repaired for it. It does no I/O.
func (f *Found) Judge(ctx context.Context, change Change, consent Consent) (found finding.List, repairs []Repair) {
	crd, to := release.CRDRef(change.Next.Name), versions.Readable(change.Next)
	var owned []string
	for _, d := range f.Stranded(change) {
		switch {
		case d.Role == OwnerReference:
			owned = append(owned, d.Name())
		case d.Role.InHelm() && consent.Helm && change.lacksRules(consent.Rules, d.Versions[0]):
			found = append(found, convert.Refused.On(d.Name(), "the objects have another form in %s than in %s, so Helm's records need rules", d.Versions[0], to).
				WithFix("Give %s rules from %s to %s.", remedy.Rules, d.Versions[0], to))
		case d.Role.InHelm() && consent.Helm:
			rel := f.helm[release.ID{Namespace: d.Object.Namespace, Name: d.Object.Name}]
			if given := consent.Rules.Find(convert.KindOf(change.Next), d.Versions[0], to); given != nil && slices.Contains(versions.ConvertedFrom(change.Live), d.Versions[0]) {
				found = append(found, convert.OtherRules(change.Live, given)...)
			}
			found = append(found, rel.judge(ctx, d, change.converter(consent.Rules), consent)...)
			repairs = append(repairs, Repair{rel.revisions[len(rel.revisions)-1].ref, fmt.Sprintf("Helm's records of %s name %s, not %s", d.Name(), to, d.Versions[0])})
		case d.Role == HelmHistory:
			found = append(found, VersionNeeded.On(d.Name(), "a revision of this Helm release names %s, so a rollback to it would fail, or bring back a CRD that prunes the objects", d.Versions[0]).
				Discreetly("a revision of a Helm release names %s", d.Versions[0]).
				As(finding.Warning).WithFix("Have davit repair Helm's records with %s %s.", remedy.Repair, remedy.Backup.Is("FILE")))
		case d.Role == Install && change.Abrupt:
			// Unlike Helm, davit can upgrade and uninstall what it has recorded in a version that has gone.
			found = append(found, VersionNeeded.On(d.Name(), "this install names %s in %s, so its source can no longer be applied as it is", change.Next.Spec.Names.Kind, d.Versions[0]).
				Discreetly("another install names %s in %s", change.Next.Spec.Names.Kind, d.Versions[0]).
				As(finding.Warning).WithFix("Afterwards, convert its manifests to %s with davit crd convert.", to))
		default:
			found = append(found, d.needs(change))
		}
	}
	if len(owned) > 0 && consent.Owners {
		repairs = append(repairs, Repair{crd, fmt.Sprintf("the owner references of %s name %s", prose.Count(len(owned), "object"), to)})
	} else if len(owned) > 0 {
		found = append(found, VersionNeeded.On(crd.String(), "the owner references of %s name %s, and the garbage collector could no longer follow them",
			prose.Some(owned, 3), prose.Some(change.Leaving, 3)).WithFix("Have davit repair them with %s %s.", remedy.Repair, remedy.Backup.Is("FILE")))
	}
	if len(f.Unseen) > 0 {
		found = append(found, check.KindsUnlisted.On(crd.String(), "whether any %s name %s is not known, since they cannot be listed", prose.Some(f.Unseen, 3), prose.Some(change.Leaving, 3)).
			Discreetly("whether the objects of %s name %s is not known, since they cannot be listed", prose.Count(len(f.Unseen), "kind"), prose.Some(change.Leaving, 3)).
			WithFix("Get the right to list them, serve a version of each, or bring back its conversion webhook."))
	}
	return found, repairs
}

// lacksRules reports whether a set has none from a version, although the objects' form has changed since that one, or goes back to one that they have left.
func (c Change) lacksRules(set rules.Set, version string) bool {
	kind, left := convert.KindOf(c.Next), versions.ConvertedFrom(c.Live)
	for _, conversion := range set {
		if conversion.GroupKind == kind && conversion.HasRules() && conversion.From != conversion.To {
			left = append(left, conversion.From)
		}
	}
	to := versions.Readable(c.Next)
	changedSince := func(form string) bool {
		return !strings.Contains(form, "@") && versions.Newest([]string{form, version}) == form
	}
	return set.Find(kind, version, to) == nil && (slices.ContainsFunc(left, changedSince) || slices.Contains(versions.ConvertedFrom(c.Live), to))
}

func (d Dependent) needs(change Change) finding.Finding {
	kind, to := change.Next.Spec.Names.Kind, versions.Readable(change.Next)
	effect, fix := "so it would no longer apply to them", remedy.Say("Have it name %s first.", to)
	switch {
	case d.Role == HelmRelease && change.Abrupt:
		effect, fix = "so it could be neither upgraded nor uninstalled", remedy.Say("Have davit repair Helm's records with %s %s.", remedy.Repair, remedy.Backup.Is("FILE"))
	case d.Role.Applies() && change.Abrupt:
		effect, fix = "so its next run would fail", remedy.Say("Suspend it, and apply its manifests in %s only afterwards.", to)
	case change.Abrupt:
		fix = remedy.Say("It can name %s only afterwards.", to)
	case d.Role == HelmRelease:
		effect = "so it could be neither upgraded nor uninstalled"
		fix = remedy.Say("Upgrade it to a chart that has %s first.", to).And("Or have davit repair Helm's records with %s %s.", remedy.Repair, remedy.Backup.Is("FILE"))
	case d.Role.Applies():
		effect, fix = "so its next run would fail", remedy.Say("Convert its manifests to %s with davit crd convert, and apply them first.", to)
	}
	return VersionNeeded.On(d.Name(), "this %s names %s only in %s, %s", d.Role, kind, prose.Some(d.Versions, 3), effect).
		Discreetly("another's %s names %s only in %s", d.Role, kind, prose.Some(d.Versions, 3)).
		WithRemedy(fix.And("To go ahead and see to it afterwards, add %s.", VersionNeeded.Allow(d.Name())))
}

// converter takes the manifests that name a leaving version to the one in which objects are read.
func (c Change) converter(set rules.Set) *convert.Converter {
	// The old schemas show which defaults a manifest has relied on.
	both := c.Next.DeepCopy()
	for _, name := range c.Leaving {
		if old := versions.Find(c.Live, name); old != nil && versions.Find(both, name) == nil && versions.ConvertingFrom(c.Live) == "" {
			both.Spec.Versions = append(both.Spec.Versions, versions.Version{Name: name, Schema: old.Schema})
		}
	}
	converter := convert.New([]*versions.CRD{both}, set, versions.Readable(c.Next))
	converter.Only = func(version string) bool { return slices.Contains(c.Leaving, version) }
	return converter
}

// converted returns a record's texts in the new version, and what keeps a rollback to them from being safe.
func converted(ctx context.Context, converter *convert.Converter, texts []string) ([]string, finding.List, error) {
	var harms finding.List
	texts = slices.Clone(texts)
	for i, text := range texts {
		result, err := converter.Convert(ctx, convert.File{Text: text})
		if err != nil {
			return nil, nil, err
		}
		texts[i] = convert.Patched(text, result.Hunks)
		for _, f := range result.Findings.Blocking() {
			if f.Code == check.ValueDropped || f.Code == check.DefaultFlips || f.Code == convert.Refused {
				harms = append(harms, f)
			}
		}
	}
	return texts, harms, nil
}

func (r *helmRelease) judge(ctx context.Context, d Dependent, converter *convert.Converter, consent Consent) finding.List {
	var found finding.List
	if !consent.Backup {
		found = append(found, finding.BackupRequired.On(d.Name(), "Helm's records are rewritten").WithFix("Add %s.", remedy.Backup.Is("FILE")))
	}
	for _, rev := range r.current() {
		// A schema that cannot be read has been reported by the check of the CRD.
		_, harms, _ := converted(ctx, converter, rev.texts)
		for _, f := range harms {
			f.Object, f.Cause = d.Name(), fmt.Sprintf("in this Helm release's record, %s %s", f.Object, f.Cause)
			if f.Code == check.DefaultFlips {
				f = f.WithFix("Give %s a default for it.", remedy.Rules).Or("Or accept that a rollback sets the new one, with %s.", f.Code.Allow(d.Name()))
			}
			found = append(found, f.At("", 0))
		}
	}
	return found
}

// OldForm warns of what may write objects back as they were before their conversion from a version. What the change strands has a finding already.
func (f *Found) OldForm(c *convert.Stored) finding.List {
	var found finding.List
	next := c.Next
	for _, d := range f.Of(next.Name) {
		if from := d.Versions[0]; d.Role.Applies() && (from == c.From() || slices.Contains(c.Leaves(), from)) && !d.StrandedBy(next) {
			found = append(found, convert.OldFormApplied.On(d.Name(), "this %s applies %s in %s, and may write the old form back", d.Role, next.Spec.Names.Kind, from).
				WithFix("Suspend it until its manifests have been through davit crd convert with the same rules, and do not roll it back to before that."))
		}
	}
	return found
}

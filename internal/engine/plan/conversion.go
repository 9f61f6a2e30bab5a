package plan

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// ConvertObjects rewrites a CRD's objects by rules, under the interim CRD.
type ConvertObjects struct {
	*convert.Stored
	Leaving []string
}

func (ConvertObjects) op() {}

// usesRules reports whether the rules that apply to a change are its way. A webhook that converts the pair comes before them.
func (t *transition) usesRules(viaLive bool) bool {
	switch {
	case t.Rules == nil || viaLive && t.MovesStorage():
		return false
	case versions.ConvertingFrom(t.Live) != "":
		return true
	}
	// With no objects, the CRD must still remember that what is written in the old version from now on has the old form.
	staysServed := slices.ContainsFunc(t.Rules.Leaves(), func(name string) bool { return versions.Serves(t.Next, name) })
	return (t.facts.Preview.Objects > 0 || staysServed) && !t.facts.Preview.Unneeded(t.Rules, t.facts.Findings)
}

// NeedsBackup returns the finding for a conversion that has no backup file.
func NeedsBackup(crd, backup string) finding.List {
	if backup != "" {
		return nil
	}
	return finding.List{finding.BackupRequired.On(release.CRDRef(crd).String(), "its objects are changed by rules").WithFix("Add %s.", remedy.Backup.Is("FILE"))}
}

// convert schedules a CRD's interim form and the conversion under it. From then on the way is forward: the old operator cannot read the result.
func (t *transition) convert(l lane, o *object, follows after) after {
	l.plan.converts = append(l.plan.converts, o.Name)
	l.show(ConversionRow(t.Rules, t.facts.Preview))
	follows = l.step(follows, o.as(t.Rules.Interim), RollBack{})
	return l.step(follows, ConvertObjects{Stored: t.Rules, Leaving: versions.Dropped(t.Live, t.Next)})
}

// Converts reports whether the plan changes the objects of a CRD by rules.
func (p *Plan) Converts(crd string) bool { return slices.Contains(p.converts, crd) }

// ConversionRow returns the row of a conversion. Its diff is that of one object, with passwords hidden.
func ConversionRow(c *convert.Stored, preview migrate.Preview) Change {
	row := Change{
		Action: Convert, Ref: release.CRDRef(c.Live.Name), Objects: &preview.Objects,
		Note: fmt.Sprintf("%s from %s to %s; the rules change %d", prose.Count(preview.Objects, "object"), c.From(), versions.Storage(c.Next), preview.Changed),
	}
	if preview.Before == nil {
		return row
	}
	row.Note += ", such as " + objects.Name(preview.Before)
	hideKnown := redact.Hider(slices.Concat(fields.PasswordsIn(preview.Before), fields.PasswordsIn(preview.After),
		convert.Passwords(preview.Before.Object, preview.After.Object)))
	hide := func(text string) string { return redact.Nearby(hideKnown(text)) }
	for _, d := range fields.Diff(preview.Before, preview.After) {
		row.Diff = append(row.Diff, fields.Difference{Path: d.Path, From: concealed(d.From, hide), To: concealed(d.To, hide)})
	}
	return row
}

// ownOldForms refuses a source whose own objects would undo their conversion in the same run.
func (d *Draft) ownOldForms(c *convert.Stored) (found finding.List) {
	for o := range d.objects {
		if how := c.Undoes(o.Manifest); how != "" {
			found = append(found, convert.Refused.On(o.String(), "the source itself still %s", how).
				WithFix("Convert the source's manifests first, with the same rules."))
		}
	}
	return found
}

package convert

import (
	"context"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/manifest/edit"
	"github.com/davit-k8s/davit/internal/release"
)

// File is a text to convert.
type File struct {
	Name, Text string
	// Opaque, if it is set, says why the text is only searched for old versions.
	Opaque string
	// Built means that kustomize reads it, so its patches can be proven by what that builds.
	Built bool
	// Resource means that a kustomization takes it for whole objects.
	Resource bool
	// MayBePart means that its name or its place suggests a tool that merges it with other values.
	MayBePart bool
	// Patch is set if kustomize applies it as a patch.
	Patch *Target
}

// Converted is what becomes of a File.
type Converted struct {
	Hunks    []Hunk
	Objects  []Object
	Overlays []Overlay
	Findings finding.List
}

// Object is a manifest that has been converted, or a reference in one.
type Object struct {
	release.Ref
	// Line is where it is in the file.
	Line     int
	From, To string
	// ByRules means that rules exist for it, and Reference that only its mention of another kind has changed.
	ByRules, Reference bool
}

// Convert changes only what must change. The error is for a schema that cannot be read, or the end of ctx.
func (c *Converter) Convert(ctx context.Context, file File) (Converted, error) {
	var all Converted
	if file.Opaque != "" {
		return Converted{Findings: c.unread(file, 0, file.Text, file.Opaque)}, nil
	}
	for offset, text := range edit.Split(file.Text) {
		if file.Patch == nil && !c.mayConcern(text) {
			continue
		}
		d := &document{Converter: c, file: file, offset: offset}
		converted, err := d.convert(ctx, text)
		if err != nil {
			return all, err
		}
		all.Overlays = append(all.Overlays, d.overlays...)
		var hunks []Hunk
		if converted != text {
			hunks, all.Objects = d.hunks(text, converted), append(all.Objects, d.objects...)
		}
		all.Hunks, all.Findings = append(all.Hunks, hunks...), slices.Concat(all.Findings, d.findings, d.overlooked(text, hunks))
	}
	return all, ctx.Err()
}

func notConverted(file File, line int, format string, args ...any) finding.Finding {
	return NotConverted.On(file.Name, format, args...).At(file.Name, line).WithFix("Convert it by hand.")
}

// document is one document of a file on its way.
type document struct {
	*Converter
	file File
	// offset is the number of lines before it.
	offset int
	text   *edit.Document
	// before is what it says, and after what it is to say.
	before, after any

	moves    []rules.Move
	objects  []Object
	findings finding.List
	overlays []Overlay
	// overlayAt is the map whose patches are those of the overlay that is being converted.
	overlayAt rules.Path
	// describes means that it has a CRD or rules, which name the old form on purpose.
	describes bool
	err       error
}

// convert returns the text as it is if it cannot be converted, and a finding says why.
func (d *document) convert(ctx context.Context, text string) (string, error) {
	var err error
	var before, after any
	if d.text, err = edit.Parse(text); err == nil {
		before, err = d.text.Value()
	}
	switch _, encrypted := (rules.Path{"sops", "mac"}).In(before); {
	case err != nil && strings.Contains(text, "{{"), strings.Contains(text, "#@ "):
		d.findings = d.unread(d.file, d.offset, text, "it is a template")
	case err != nil:
		d.findings = d.unread(d.file, d.offset, text, "its document is not valid YAML")
	case encrypted:
		d.findings = d.unread(d.file, d.offset, text, "its document is encrypted, and an edit would break the signature")
	case d.file.Patch != nil:
		d.before = before
		after = d.patch(ctx, before, nil, *d.file.Patch)
	default:
		d.before = before
		after = d.value(ctx, before, nil, release.Ref{})
	}
	if d.err != nil || after == nil || manifest.Equal(before, after) {
		return text, d.err
	}
	d.after = after
	if strings.Contains(text, "${") && (len(d.moves) > 0 || slices.ContainsFunc(d.objects, func(o Object) bool { return o.ByRules })) {
		d.checkVariables(before, after, nil)
	}
	line := d.lineOf(nil)
	for _, move := range d.moves {
		if err == nil {
			err = d.text.Move(move.From, move.To)
		}
	}
	if err == nil {
		err = d.text.Set(after)
	}
	if err == nil {
		err = checkSpelling(text, d.text.String())
	}
	if err != nil {
		d.findings = append(d.findings, notConverted(d.file, line, "the document stays as it is, because %v", err).
			WithFix("Convert it by hand before you apply anything: whatever refers to it is converted."))
		return text, nil
	}
	if strings.Contains(text, "image") && imagesIn(after) < imagesIn(before) {
		d.findings = append(d.findings, notConverted(d.file, line, "an image is no longer a field of its own, so the images of a kustomization no longer reach it").
			WithFix("If one sets that image, patch it instead."))
	}
	return d.text.String(), nil
}

// overlooked returns the residue that no finding has told of. What stays as a whole needs none.
func (d *document) overlooked(text string, hunks []Hunk) finding.List {
	if len(d.findings) > 0 && (len(hunks) == 0 && len(d.objects) > 0 || d.findings.Err() != nil) || d.before == nil || d.describes {
		return nil
	}
	return slices.DeleteFunc(d.residue(d.file, d.offset, text, hunks, "it stands where davit cannot convert it"), func(left finding.Finding) bool {
		return slices.ContainsFunc(d.findings, func(f finding.Finding) bool {
			return f.Code == NotConverted && max(f.Line-left.Line, left.Line-f.Line) < near
		})
	})
}

func (d *document) lineOf(path rules.Path) int { return d.offset + d.text.LineOf(path) }

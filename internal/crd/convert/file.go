package convert

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/manifest/edit"
	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/release"
)

// File is a text to convert.
type File struct {
	Name, Text string
	// Opaque, if it is set, says why the text is only searched for old versions.
	Opaque string
	// Built means that kustomize reads it, so its patches can be proven by what that builds.
	Built bool
	// Patch is set if kustomize applies it as a patch.
	Patch *Target
}

// Converted is what becomes of a File.
type Converted struct {
	Hunks    []Hunk
	Objects  []Object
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

// Hunk is some lines of a file, with their ends, and those that replace them.
type Hunk struct {
	// Line is the number of the first, counted from 1.
	Line           int
	Removed, Added []string
	// Passwords is those of its lines and its document, for a diff to hide.
	Passwords []string
}

// Patched returns a text with the hunks that were made for it.
func Patched(text string, hunks []Hunk) string {
	lines := edit.Lines(text)
	for _, h := range slices.Backward(hunks) {
		lines = slices.Replace(lines, h.Line-1, h.Line-1+len(h.Removed), h.Added...)
	}
	return strings.Join(lines, "")
}

// Convert changes only what must change. The error is for a schema that cannot be read, or the end of ctx.
func (c *Converter) Convert(ctx context.Context, file File) (Converted, error) {
	var all Converted
	if file.Opaque != "" {
		return Converted{Findings: c.mentions(file, 0, file.Text, file.Opaque)}, nil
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
		if all.Findings = append(all.Findings, d.findings...); converted != text {
			all.Hunks, all.Objects = append(all.Hunks, d.hunks(text, converted)...), append(all.Objects, d.objects...)
		}
	}
	return all, ctx.Err()
}

// versionLine matches what most conversions change, and what can have no password.
var versionLine = regexp.MustCompile(`^(?:[ -]*apiVersion: [\w.-]+/v\w+\s*)+$`)

func (d *document) hunks(before, after string) []Hunk {
	removed, added := edit.Lines(before), edit.Lines(after)
	passwords := sync.OnceValue(func() []string {
		return slices.Concat(redact.InValues(map[string]any{"before": d.before, "after": d.after}), secretValues(d.before, false))
	})
	var hunks []Hunk
	for _, op := range difflib.NewMatcher(removed, added).GetOpCodes() {
		if op.Tag == 'e' {
			continue
		}
		h := Hunk{Line: d.offset + op.I1 + 1, Removed: own(removed[op.I1:op.I2]), Added: own(added[op.J1:op.J2])}
		if lines := strings.Join(slices.Concat(h.Removed, h.Added), ""); !versionLine.MatchString(lines) {
			h.Passwords = own(slices.Concat(passwords(), redact.Labelled(lines)))
		}
		hunks = append(hunks, h)
	}
	return hunks
}

// own copies lines, so that they do not keep their whole file in memory.
func own(lines []string) []string {
	copies := make([]string, len(lines))
	for i, line := range lines {
		copies[i] = strings.Clone(line)
	}
	return copies
}

// mentions lists the lines of a text that name an old version outside a comment.
func (c *Converter) mentions(file File, offset int, text, why string) finding.List {
	if !c.mayConcern(text) {
		return nil
	}
	var found finding.List
	lines := edit.Lines(text)
	for i, line := range lines {
		context := text
		if next := lines[min(i+1, len(lines)-1)]; strings.HasPrefix(strings.TrimSpace(next), "kind: ") && !strings.Contains(next, "{") {
			context = next
		}
		if old := c.mention(line, context); old != "" && !strings.HasPrefix(strings.TrimSpace(line), "#") {
			found = append(found, notConverted(file, offset+i+1, "%s stays, because %s", old, why))
		}
	}
	return found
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
	// embedded is the rules for the objects that it contains or refers to.
	embedded []*rules.Conversion
	err      error
}

// convert returns the text as it is if it cannot be converted, and a finding says why.
func (d *document) convert(ctx context.Context, text string) (string, error) {
	var err error
	var before, after any
	if d.text, err = edit.Parse(text); err == nil {
		before, err = d.text.Value()
	}
	switch _, encrypted := (rules.Path{"sops", "mac"}).In(before); {
	case err != nil && strings.Contains(text, "{{"):
		d.findings = d.mentions(d.file, d.offset, text, "it is a template")
	case err != nil:
		d.findings = d.mentions(d.file, d.offset, text, "its document is not valid YAML")
	case encrypted:
		d.findings = d.mentions(d.file, d.offset, text, "its document is encrypted, and an edit would break the signature")
	case d.file.Patch != nil:
		after = d.patch(ctx, before, nil, *d.file.Patch)
	default:
		after = d.value(ctx, before, nil, release.Ref{})
	}
	if d.err != nil || after == nil || manifest.Equal(before, after) {
		return text, d.err
	}
	d.before, d.after = before, after
	if strings.Contains(text, "${") && (len(d.moves) > 0 || slices.ContainsFunc(d.objects, func(o Object) bool { return o.ByRules })) {
		d.checkVariables(before, after, nil)
	}
	d.checkPathsIn(text)
	line := d.lineOf(nil)
	for _, move := range d.moves {
		if err == nil {
			err = d.text.Move(move.From, move.To)
		}
	}
	if err == nil {
		err = d.text.Set(after)
	}
	if err != nil {
		d.findings = append(d.findings, notConverted(d.file, line, "the document stays as it is, because %v", err).
			WithFix("Convert it by hand before you apply anything: what refers to it has been converted."))
		return text, nil
	}
	if marks(d.text.String()) < marks(text) {
		d.findings = append(d.findings, notConverted(d.file, line, "a comment that marks a value for another tool is no longer beside that value"))
	}
	return d.text.String(), nil
}

// marker matches the comment by which Flux's image automation or kpt finds a value.
var marker = regexp.MustCompile(`# *(\{ *"\$|kpt-set:)`)

// marks counts the markers that have a value before them on their line.
func marks(text string) (count int) {
	for _, at := range marker.FindAllStringIndex(text, -1) {
		if before := strings.TrimRight(text[:at[0]], " \t"); before != "" && !strings.HasSuffix(before, "\n") {
			count++
		}
	}
	return count
}

func (d *document) lineOf(path rules.Path) int { return d.offset + d.text.LineOf(path) }

// secretValues returns the values of the Secrets that are embedded in a document, and the arguments that follow a password's flag.
func secretValues(value any, isSecret bool) (values []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			values = append(values, secretValues(field, isSecret || value["kind"] == "Secret" && (key == "data" || key == "stringData"))...)
		}
		values = append(values, patchedSecretValues(value["patch"], TargetOf(value["target"]))...)
	case []any:
		for i, item := range value {
			flag, _ := value[max(i-1, 0)].(string)
			text, _ := item.(string)
			values = append(values, secretValues(item, isSecret || i > 0 && strings.HasPrefix(flag, "-") && redact.IsCredential(strings.TrimLeft(flag, "-"), text))...)
		}
	case string:
		if isSecret {
			values = append(values, value)
		}
	}
	return values
}

// patchedSecretValues returns the values that a patch, which may be a text, gives to a Secret.
func patchedSecretValues(patch any, t Target) (values []string) {
	if text, isText := patch.(string); isText {
		if parsed, err := edit.Parse(text); err == nil {
			patch, _ = parsed.Value() // What cannot be read is not converted, and so not shown.
			values = secretValues(patch, false)
		}
	}
	if t.Kind != "Secret" {
		return values
	}
	parts, isList := patch.([]any)
	if !isList {
		parts = []any{patch}
	}
	for _, part := range parts {
		fields, _ := part.(map[string]any)
		values = append(values, secretValues([]any{fields["value"], fields["data"], fields["stringData"]}, true)...)
	}
	return values
}

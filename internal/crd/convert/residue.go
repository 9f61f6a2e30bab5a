package convert

import (
	"regexp"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest/edit"
)

// This file searches text for what is left of the old form. It knows no tool's format, so it also covers those that davit cannot convert.

// near is how many lines apart a kind and a version may stand, and still belong together.
const near = 4

// oldForm is how a text may spell what one kind leaves behind.
type oldForm struct {
	*kind
	// named matches the kind, its plural or its group, and version one of versions with no other group before it.
	named, version *regexp.Regexp
	versions       []string
	hasRules       bool
	paths          []spelling
}

// spelling matches a line that has a path with dots, slashes or brackets, or as a list.
type spelling struct {
	rules.Path
	*regexp.Regexp
	// last is its last key, which is cheaper to look for.
	last string
}

func spellingOf(path rules.Path) spelling {
	s, steps := spelling{Path: path}, make([]string, len(path))
	for i, step := range path {
		steps[i] = `[^\]\s,]*`
		if key, isKey := step.(string); isKey {
			s.last = key[strings.LastIndex(key, "/")+1:]
			steps[i] = strings.ReplaceAll(regexp.QuoteMeta(key), "/", "(?:/|~1)")
		}
	}
	s.Regexp = regexp.MustCompile(`^[^#]*\b` + strings.Join(steps, `["']?[.,/\[\]][.?\[ "']*`) + `\b`)
	return s
}

func (c *Converter) oldFormOf(k *kind) *oldForm {
	spec, form := &k.crd.Spec, &oldForm{kind: k}
	candidates := versions.Names(k.crd)
	for _, conversion := range c.rules {
		if conversion.GroupKind == KindOf(k.crd) {
			candidates = append(candidates, conversion.From)
		}
	}
	for _, from := range slices.Compact(slices.Sorted(slices.Values(candidates))) {
		to, conversion := c.destination(k, from)
		if to != "" && to != from {
			form.versions = append(form.versions, from)
		}
		if !conversion.HasRules() {
			continue
		}
		form.hasRules = true
		for _, path := range conversion.Sources() {
			if !slices.ContainsFunc(form.paths, func(s spelling) bool { return slices.Equal(s.Path, path) }) {
				form.paths = append(form.paths, spellingOf(path))
			}
		}
	}
	group := regexp.QuoteMeta(spec.Group)
	form.named = regexp.MustCompile(`\b(?:` + spec.Names.Kind + `|` + spec.Names.Plural + `)\b|(?:^|[^\w.-])` + group + `(?:$|[^\w./-])`)
	form.version = regexp.MustCompile(`^[^#]*?(?:^|[\s"'\[,=]|` + spec.Names.Plural + `\.|(?i:version)_)(` + strings.Join(form.versions, "|") + `)(?:$|[\s"'\],}]|/` + spec.Names.Kind + `|\.` + group + `)`)
	return form
}

// residue lists the lines of a text that name an old version or an old field outside a comment, apart from those that the hunks replace.
func (c *Converter) residue(file File, offset int, text string, hunks []Hunk, why string) (found finding.List) {
	lines := edit.Lines(text)
	for _, h := range hunks {
		clear(lines[h.Line-1-offset:][:len(h.Removed)])
	}
	var forms []*oldForm
	for _, k := range c.kinds {
		if names := k.crd.Spec.Names; strings.Contains(text, names.Kind) || strings.Contains(text, names.Plural) || strings.Contains(text, k.crd.Spec.Group) {
			forms = append(forms, k.oldForm())
		}
	}
	for i, line := range lines {
		if len(forms) == 0 || strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		context := text
		if next := lines[min(i+1, len(lines)-1)]; strings.HasPrefix(strings.TrimSpace(next), "kind: ") && !strings.Contains(next, "{") {
			context = next
		}
		left := c.mention(line, context)
		for _, form := range forms {
			if left == "" {
				left = form.leftAt(text, lines, i)
			}
		}
		if left != "" {
			found = append(found, notConverted(file, offset+i+1, "%s stays, because %s", left, why))
		}
	}
	return found
}

// leftAt returns, in words, what one line has of the old form, or "".
func (f *oldForm) leftAt(text string, lines []string, at int) string {
	line, spec := lines[at], &f.crd.Spec
	has := func(part string) bool { return strings.Contains(line, part) }
	if len(f.versions) > 0 && has("apiVersion") && (has(spec.Group+"/{") || has(spec.Group+"/$")) {
		return "the variable version of " + spec.Group
	}
	if slices.ContainsFunc(f.versions, has) && !has("apiVersion: v1\n") {
		if match := f.version.FindStringSubmatch(line); match != nil && f.isNear(lines, at) {
			return "version " + match[1]
		}
	}
	for _, path := range f.paths {
		if has(path.last) && strings.Contains(text, spec.Names.Kind) && path.MatchString(line) {
			return "the old path " + path.Path.String()
		}
	}
	return ""
}

// isNear reports whether the kind or the group that stands nearest to a line is this one.
func (f *oldForm) isNear(lines []string, at int) bool {
	for distance := range near + 1 {
		around := []string{lines[max(at-distance, 0)], lines[min(at+distance, len(lines)-1)]}
		if slices.ContainsFunc(around, f.named.MatchString) {
			return true
		}
		if slices.ContainsFunc(around, func(line string) bool { return strings.Contains(line, "kind: ") }) {
			return false
		}
	}
	return false
}

// unread is the residue of a text that cannot be parsed. A patch in it may depend on the old form in ways that no search finds.
func (c *Converter) unread(file File, offset int, text, why string) finding.List {
	found := c.residue(file, offset, text, nil, why)
	if len(found) > 0 || !strings.Contains(text, "patch") && !strings.Contains(text, "Patch") {
		return found
	}
	for i, line := range edit.Lines(text) {
		for _, k := range c.kinds {
			if name := k.crd.Spec.Names.Kind; strings.Contains(line, "kind: "+name) && k.oldForm().hasRules && k.oldForm().named.MatchString(line) {
				found = append(found, notConverted(file, offset+i+1, "any patch of %s stays, because %s", name, why))
			}
		}
	}
	return found
}

// mention returns the first old GROUP/VERSION that a line has, or "". Where only some of a group's kinds leave that version, context must name one of them.
func (c *Converter) mention(line, context string) string {
	for _, group := range c.groups {
		before, rest, found := strings.Cut(line, group+"/v")
		if !found || before != "" && isInName(rune(before[len(before)-1])) {
			continue
		}
		version := "v" + rest[:len(rest)-len(strings.TrimLeftFunc(rest, isInName))]
		if !isVersion(version) {
			continue
		}
		kinds := having(c.kindsOf(group, ""), version)
		moving := slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool {
			to, _ := c.destination(k, version)
			return to == "" || to == version
		})
		if len(moving) == len(kinds) || slices.ContainsFunc(moving, func(k *kind) bool { return strings.Contains(context, k.crd.Spec.Names.Kind) }) {
			return group + "/" + version
		}
	}
	return ""
}

func isInName(r rune) bool {
	return r == '.' || r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z'
}

// isVersion tells v1beta1 from the rest of an annotation's key, such as validate.
func isVersion(text string) bool { return len(text) > 1 && text[1] >= '0' && text[1] <= '9' }

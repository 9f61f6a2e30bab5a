package chart

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A configuration file has sections, each with a password under the same label. Sections come, go, change
// places, gain lines and get passwords of the user's, by values and by new versions of the chart.
func TestPasswordsInOneFileStayInTheirSections(t *testing.T) {
	for name, form := range map[string]struct {
		section, extra string
		// mayBlock means that a section has no heading, so a run may be refused.
		mayBlock bool
	}{
		"YAML":     {section: "NAME:\\nEXTRA  password: VALUE\\n", extra: "  pool: 5\\n"},
		"INI":      {section: "[NAME]\\nEXTRApassword = VALUE\\n", extra: "pool = 5\\n"},
		"a list":   {section: "- EXTRApassword: VALUE\\n  user: NAME\\n", extra: "a: 5\\n  "},
		"braces":   {section: "server NAME {\\nEXTRA  password VALUE;\\n}\\n", extra: "  pool 5;\\n"},
		"comments": {section: "# NAME\\nEXTRApassword=VALUE\\n", extra: "pool=5\\n"},
		"one line": {section: "NAME=(EXTRApassword:VALUE) ", extra: "pool:5,", mayBlock: true},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(40) {
				f := &sections{world: newWorld(t, ""), random: rand.New(rand.NewPCG(seed, 0)), section: form.section, extra: form.extra,
					order: []string{"db", "cache", "smtp"}, set: map[string]bool{"db": true, "cache": true}, had: map[string]string{}, owners: map[string]string{}}
				for range 8 {
					if !f.step(form.mayBlock) {
						break
					}
				}
			}
		})
	}
}

type sections struct {
	*world
	random         *rand.Rand
	section, extra string
	order          []string
	set            map[string]bool
	// had is each section's password, and owners the section of each password so far.
	had, owners map[string]string
	history     []*Result
}

func (f *sections) step(mayBlock bool) bool {
	f.Helper()
	newChart := f.last != nil && f.random.IntN(3) == 0
	if newChart {
		f.random.Shuffle(len(f.order), func(i, j int) { f.order[i], f.order[j] = f.order[j], f.order[i] })
	}
	for range 2 {
		key := f.order[f.random.IntN(3)] + []string{"", "Extra"}[f.random.IntN(2)]
		// A section that goes as another comes, in a new chart, may as well have been renamed.
		if f.last != nil && (!newChart || strings.HasSuffix(key, "Extra")) {
			f.set[key] = !f.set[key]
		}
	}
	text, values := "", "{"
	for _, name := range f.order {
		text += fmt.Sprintf("{{ if .Values.%s }}%s{{ end }}", name, strings.NewReplacer(
			"NAME", name, "VALUE", "{{ randAlphaNum 16 }}", "EXTRA", fmt.Sprintf("{{ if .Values.%sExtra }}%s{{ end }}", name, f.extra)).Replace(f.section))
		values += fmt.Sprintf("%s: %t, %[1]sExtra: %[3]t, ", name, f.set[name], f.set[name+"Extra"])
	}
	f.chart["templates/s.yaml"] = object("Secret", "s", `stringData: {k: "`+text+`"}`)
	before, next := "", f.plan(values+"}")
	if f.last != nil {
		before = f.key("k")
	}
	if err := next.Findings.Err(); err != nil {
		if !mayBlock {
			f.Errorf("%v\nfrom %q with %s in %s", err, before, values, text)
		}
		return false
	}
	f.last = next
	f.live.apply(next)
	if !f.check(before) {
		return false
	}
	if f.history = append(f.history, next); len(f.history) > 1 && f.random.IntN(4) == 0 {
		before = f.key("k")
		f.rollBack(f.history[len(f.history)-2], false)
		f.check(before)
		return false
	}
	return true
}

func (f *sections) check(before string) bool {
	f.Helper()
	now := map[string]string{}
	text := f.key("k")
	names := regexp.MustCompile(`\b(db|cache|smtp)\b`).FindAllString(text, -1)
	for i, password := range regexp.MustCompile(`[[:alnum:]]{16}`).FindAllString(text, -1) {
		name := names[i]
		if now[name] = password; f.had[name] != "" && f.had[name] != password || !slices.Contains([]string{"", name}, f.owners[password]) {
			f.Errorf("the password of %s is wrong:\n%s\nbecame\n%s", name, before, text)
			return false
		}
		f.owners[password] = name
	}
	f.had = now
	return true
}

package helm_test

import (
	"cmp"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/release"
)

// row is a difference from Helm that the manual lists: its page, and its first words there.
type row string

const (
	rowMarks        row = "charts.md: Marks"
	rowCRDs         row = "charts.md: CRDs"
	rowUninstall    row = "charts.md: `uninstall`"
	rowHookInPlace  row = "hooks.md: A hook that runs nothing"
	rowHookWebhooks row = "hooks.md: Admission webhooks and policies and APIServices are deleted"
	rowKept         row = "generated-values.md: davit keeps them either way"
	rowChecksum     row = "generated-values.md: A checksum of a template is of the values that are applied"
	rowVolumeLeft   row = "generated-values.md: An uninstall or a prune leaves a volume"
	rowTakenBack    row = "safety.md: An install takes back an object that it had left behind"
)

var rows = []row{rowMarks, rowCRDs, rowUninstall, rowHookInPlace, rowHookWebhooks, rowKept, rowChecksum, rowVolumeLeft, rowTakenBack}

func TestAllowedDifferencesAreInTheManual(t *testing.T) {
	for _, r := range rows {
		page, words, _ := strings.Cut(string(r), ": ")
		text, err := os.ReadFile(filepath.Join("..", "..", "docs", page))
		check(t, err)
		if !strings.Contains(string(text), words) {
			t.Errorf("docs/%s no longer says %q", page, words)
		}
	}
}

const (
	hookAnnotation    = `metadata.annotations.helm\.sh/hook`
	releaseAnnotation = `metadata.annotations.meta\.helm\.sh/release-name`
)

var mark = regexp.MustCompile(`^metadata\.(labels\.(install\\\.davit\\\.dev/.*|app\\\.kubernetes\\\.io/managed-by)|annotations\.(davit\\\.dev/(package|installs|hash|left-by|generated-for)|meta\\\.helm\\\.sh/.*))$`)

func isMark(path string) bool { return mark.MatchString(path) }

func isSecretValue(at place) bool { return at.kind == "Secret" && strings.HasPrefix(at.path, "data.") }

// union returns the keys of two maps, in a stable order.
func union[K comparable, V any](a, b map[K]V) []K {
	text := map[K]string{}
	for _, m := range []map[K]V{a, b} {
		for key := range m {
			text[key] = fmt.Sprint(key)
		}
	}
	return slices.SortedFunc(maps.Keys(text), func(x, y K) int { return cmp.Compare(text[x], text[y]) })
}

// shape is what two generated values for the same field have in common: the types of its PEM blocks, or else its length.
func shape(value string) string {
	data, err := base64.StdEncoding.DecodeString(strings.Trim(value, `"`))
	if err != nil {
		data = []byte(value)
	}
	var blocks []string
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block.Type)
	}
	return cmp.Or(strings.Join(blocks, ", "), fmt.Sprint(len(data), " bytes"))
}

// pair is the two clusters after one step.
type pair struct{ helm, davit state }

// judge compares the two clusters after each step of one chart, and what the step did to each.
type judge struct {
	t         *testing.T
	generated map[place]bool
	counts    tally

	step        string
	before, now pair
}

func (j *judge) allow(r row) { j.counts["allowed by "+string(r)]++ }

func (j *judge) fail(format string, args ...any) {
	j.t.Helper()
	j.t.Errorf("%s: %s", j.step, fmt.Sprintf(format, args...))
}

func (j *judge) compare(step string, now pair) {
	j.step, j.before, j.now = step, j.now, now
	j.counts["steps compared"]++
	theirs, ours := now.helm.objects, now.davit.objects
	for _, ref := range union(theirs, ours) {
		switch {
		case theirs[ref].uid == "":
			j.onlyUnderDavit(ref)
		case ours[ref].uid == "":
			j.onlyUnderHelm(ref)
		default:
			j.compareObject(ref)
		}
	}
	if !slices.Equal(now.helm.jobs, now.davit.jobs) {
		j.fail("davit created the Jobs %v, and Helm %v", now.davit.jobs, now.helm.jobs)
	}
	j.counts["Jobs run"] += len(now.davit.jobs)
	j.compareRepeats()
	if step == change && !slices.ContainsFunc(union(theirs, ours), func(ref release.Ref) bool {
		return !maps.Equal(j.before.davit.objects[ref].fields, ours[ref].fields)
	}) {
		j.fail("change.yaml changes nothing")
	}
}

func (j *judge) onlyUnderDavit(ref release.Ref) {
	left := j.before.davit.objects[ref].uid == j.now.davit.objects[ref].uid
	switch {
	case left && ref.Kind == "CustomResourceDefinition":
		j.allow(rowCRDs)
	case left && ref.Kind == "PersistentVolumeClaim":
		j.allow(rowUninstall)
	case (left && j.holdsGenerated(ref) || ref.Kind == "Secret" && strings.HasSuffix(ref.Name, "-secret-generated")) && j.hasClaim():
		j.allow(rowVolumeLeft)
	case j.step == reinstall && j.savesDroppedKeys(ref):
		j.allow(rowTakenBack)
	default:
		j.fail("%s exists only under davit", ref)
	}
}

// savesDroppedKeys reports whether NAME-saved-… contains just values that NAME had before the step and has no longer.
func (j *judge) savesDroppedKeys(saved release.Ref) bool {
	original := saved
	var found bool
	original.Name, _, found = strings.Cut(saved.Name, "-saved-")
	for path, value := range j.now.davit.objects[saved].fields {
		if strings.HasPrefix(path, "data.") && (j.before.davit.objects[original].fields[path] != value || j.now.davit.objects[original].fields[path] != "") {
			return false
		}
	}
	return found
}

func (j *judge) holdsGenerated(ref release.Ref) bool {
	for at := range j.generated {
		if at.kind == ref.Kind && at.name == ref.Name && strings.HasPrefix(at.path, "data.") {
			return true
		}
	}
	return false
}

func (j *judge) hasClaim() bool {
	for ref := range j.now.davit.objects {
		if ref.Kind == "PersistentVolumeClaim" {
			return true
		}
	}
	return false
}

func (j *judge) onlyUnderHelm(ref release.Ref) {
	if j.step == uninstall && ref.Group == "admissionregistration.k8s.io" && j.now.helm.objects[ref].fields[hookAnnotation] != "" {
		j.allow(rowHookWebhooks)
		return
	}
	j.fail("%s exists only under Helm", ref)
}

func (j *judge) compareObject(ref release.Ref) {
	theirs, ours := j.now.helm.objects[ref], j.now.davit.objects[ref]
	j.counts["objects compared"]++
	j.counts["fields compared"] += len(theirs.fields)
	j.compareIdentity(ref)
	var marked bool
	var differing []string
	for _, path := range union(theirs.fields, ours.fields) {
		switch at := (place{ref.Kind, ref.Name, path}); {
		case j.generated[at]:
			j.compareGenerated(ref, at)
		case theirs.fields[path] == ours.fields[path]:
		case isMark(path):
			marked = true
		default:
			differing = append(differing, path)
		}
	}
	if marked {
		j.allow(rowMarks)
	}
	if len(differing) > 0 && j.isStaticCRD(ref) && j.step != install && j.step != change {
		j.allow(rowCRDs)
		return
	}
	for i, path := range differing {
		if i < 5 {
			j.fail("%s %s is %.200s, and %.200s under Helm (%d of %d)", ref, path, ours.fields[path], theirs.fields[path], i+1, len(differing))
		}
	}
}

// isStaticCRD is true of a CRD from crds/, which is no part of Helm's release, and which Helm therefore never upgrades.
func (j *judge) isStaticCRD(ref release.Ref) bool {
	return ref.Kind == "CustomResourceDefinition" && j.now.helm.objects[ref].fields[releaseAnnotation] == ""
}

// compareIdentity checks that the step made an object again under both tools or under neither.
func (j *judge) compareIdentity(ref release.Ref) {
	theirs, ours := j.before.helm.objects[ref].uid, j.before.davit.objects[ref].uid
	if theirs == "" || ours == "" {
		return
	}
	switch byHelm, byDavit := theirs != j.now.helm.objects[ref].uid, ours != j.now.davit.objects[ref].uid; {
	case byHelm == byDavit:
	case byHelm && j.now.helm.objects[ref].fields[hookAnnotation] != "" && ref.Kind != "Job" && ref.Kind != "Pod":
		j.allow(rowHookInPlace)
	default:
		j.fail("%s was made again: %t by davit, %t by Helm", ref, byDavit, byHelm)
	}
}

// compareGenerated compares a generated value by its shape, and by whether the step changed it.
func (j *judge) compareGenerated(ref release.Ref, at place) {
	value := func(s state) string { return s.objects[ref].fields[at.path] }
	j.counts["generated values compared"]++
	if ours, theirs := value(j.now.davit), value(j.now.helm); shape(ours) != shape(theirs) {
		j.fail("%s has %s, and %s under Helm", at, shape(ours), shape(theirs))
	}
	if value(j.before.davit) == "" {
		return
	}
	switch byHelm, byDavit := value(j.before.helm) != value(j.now.helm), value(j.before.davit) != value(j.now.davit); {
	case byDavit && (!byHelm || isSecretValue(at)):
		j.fail("%s has changed under davit; under Helm: %t", at, byHelm)
	case byHelm == byDavit:
	case j.step == reinstall:
		j.allow(rowVolumeLeft)
	case strings.Contains(at.path, "checksum"):
		j.allow(rowChecksum)
	default:
		j.allow(rowKept)
	}
}

// compareRepeats checks that two generated values in Secrets are the same under both tools or under neither.
func (j *judge) compareRepeats() {
	type values struct{ helm, davit string }
	seen := map[place]values{}
	for ref, o := range j.now.davit.objects {
		for path, value := range o.fields {
			at, theirs := place{ref.Kind, ref.Name, path}, j.now.helm.objects[ref].fields[path]
			if !j.generated[at] || !isSecretValue(at) || theirs == "" {
				continue
			}
			for other, v := range seen {
				if (v.davit == value) != (v.helm == theirs) {
					j.fail("%s and %s are the same: %t under davit, %t under Helm", at, other, v.davit == value, v.helm == theirs)
				}
			}
			seen[at] = values{theirs, value}
		}
	}
}

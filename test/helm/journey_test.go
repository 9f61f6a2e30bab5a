package helm_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/testcluster"
)

// tally counts what was compared, and the differences by their row in the manual.
type tally map[string]int

func (c tally) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintf(&text, "\n%8d  %s", c[name], name)
	}
	return text.String()
}

// step is one thing that a user does, in the words of each tool.
type step struct {
	name        string
	helm, davit command
}

const (
	install   = "install"
	change    = "change of values"
	upgrade   = "upgrade"
	rollback  = "rollback"
	uninstall = "uninstall"
	reinstall = "reinstall"
)

func (c chart) steps() []step {
	installing := func(name string) step {
		return step{name, helm("install", c.name, "--create-namespace").with(c.source("old")), davit("install", "--name", c.name, "-y").with(c.source("old"))}
	}
	return []step{
		installing(install),
		{change, helm("upgrade", c.name).with(c.changed("old")), davit("upgrade", c.name, "-n", c.name, "-y", "-f", filepath.Join(c.dir, "change.yaml"))},
		{upgrade, helm("upgrade", c.name).with(c.changed("new")), davit("install", "--name", c.name, "-y").with(c.changed("new"))},
		{rollback, helm("rollback", c.name, "-n", c.name), davit("rollback", c.name, "-n", c.name, "-y")},
		{uninstall, helm("uninstall", c.name, "-n", c.name), davit("uninstall", c.name, "-n", c.name, "-y")},
		installing(reinstall),
	}
}

func TestChartsBesideHelm(t *testing.T) {
	all := charts(t)
	t.Setenv("HELM_CACHE_HOME", t.TempDir())
	t.Setenv("KUBECACHEDIR", t.TempDir())
	t.Setenv("DAVIT_CACHE_DIR", t.TempDir())
	helmCluster, davitCluster := testcluster.Start(t), testcluster.Start(t)
	helmCluster.NeedControllers(t)
	total := tally{}
	for _, c := range all {
		t.Run(c.name, func(t *testing.T) {
			counts := tally{"charts": 1}
			theirs, ours := newPlane(t, helmCluster, c.name), newPlane(t, davitCluster, c.name)
			t.Cleanup(func() {
				theirs.clear(t)
				ours.clear(t)
				if !t.Failed() {
					counts["charts that passed"]++
				}
				t.Log(counts)
				for name, n := range counts {
					total[name] += n
				}
			})
			generated := compareRenders(t, c.name, c.changed("old"), counts)
			maps.Copy(generated, compareRenders(t, c.name, c.changed("new"), counts))
			last := sideBySide(t, c, theirs, ours, &judge{t: t, generated: generated, counts: counts})
			thereAndBack(t, c, theirs, last, generated, counts)
		})
	}
	t.Log("in all:", total)
}

// sideBySide takes the steps under both tools, and returns the state in which Helm ends.
func sideBySide(t *testing.T, c chart, theirs, ours *plane, j *judge) state {
	for _, s := range c.steps() {
		underHelm, underDavit := theirs.step(t, s.helm), ours.step(t, s.davit)
		j.compare(s.name, pair{underHelm(), underDavit()})
		if s.name == install || s.name == upgrade || s.name == reinstall {
			ours.rerun(t, s.davit, j.counts)
		}
	}
	return j.now.helm
}

// thereAndBack gives Helm's release to davit and back. Then each tool must upgrade what the other has left.
func thereAndBack(t *testing.T, c chart, p *plane, start state, generated map[place]bool, counts tally) {
	adopt := func(version string) command {
		return davit("install", filepath.Join(c.dir, version), "--name", c.name, "-n", c.name, "--adopt", "-y")
	}
	adopted := p.step(t, adopt("old"))()
	wantUntouched(t, "--adopt", start, adopted, isMark)
	p.rerun(t, adopt("old"), counts)
	if out, err := helm("list", "-q", "-n", c.name).run(t.Context(), p.tool.Kubeconfig); err != nil || len(out) > 0 {
		t.Errorf("after --adopt, helm lists %q: %v", out, err)
	}

	returned := p.step(t, davit("uninstall", c.name, "-n", c.name, "--to-helm", "-y"))()
	wantUntouched(t, "--to-helm", start, returned, func(path string) bool { return strings.HasSuffix(path, "/generated-for") })
	counts["round trips"]++
	counts["round trips: pods"] += len(start.pods)
	for ref := range start.objects {
		if counts["round trips: objects"]++; ref.Kind == "Secret" {
			counts["round trips: Secrets"]++
		}
	}

	changed := p.step(t, helm("upgrade", c.name).with(c.changed("old")))()
	upgraded := p.step(t, adopt("new"))()
	for ref, o := range upgraded.objects {
		for path, value := range o.fields {
			at := place{ref.Kind, ref.Name, path}
			if old, had := changed.objects[ref].fields[path]; had && old != value && generated[at] && isSecretValue(at) {
				t.Errorf("--adopt with a newer version: %s has changed", at)
			}
		}
	}
	if left := p.step(t, davit("uninstall", c.name, "-n", c.name, "-y"))(); len(left.pods) > 0 {
		t.Errorf("the uninstall of an adopted release has left the pods %v", left.pods)
	}
}

// wantUntouched checks that the same pods run, no hook has run, and each object is the same one with the same fields.
func wantUntouched(t *testing.T, step string, before, after state, ignore func(path string) bool) {
	t.Helper()
	if len(before.pods) == 0 || !maps.Equal(before.pods, after.pods) || len(after.jobs) > 0 {
		t.Errorf("%s: the pods were %v and are %v, and the Jobs %v ran", step, before.pods, after.pods, after.jobs)
	}
	for _, ref := range union(before.objects, after.objects) {
		was, is := before.objects[ref], after.objects[ref]
		if was.uid != is.uid {
			t.Errorf("%s: the UID of %s was %q and is %q", step, ref, was.uid, is.uid)
			continue
		}
		for _, path := range union(was.fields, is.fields) {
			if was.fields[path] != is.fields[path] && !ignore(path) {
				t.Errorf("%s: %s %s was %.200s and is %.200s", step, ref, path, was.fields[path], is.fields[path])
			}
		}
	}
}

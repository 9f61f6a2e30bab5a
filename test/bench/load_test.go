package bench

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// load is what 30 real operators cost, which watch all namespaces and have copied CSVs. Times are in seconds.
type load struct{ one, twenty, mib, cpu, writes, namespaces float64 }

// carriedUpstream is OLM v0's figures from another machine, for its two controllers.
func carriedUpstream(scale float64) load {
	return load{one: 8.6 * scale, twenty: 89 * scale, mib: 256, cpu: 53 * scale, writes: 7537, namespaces: 100 * scale}
}

func (o *olm) measureLoad(controllers ...*server) (cost load) {
	const oneByOne = 10
	packages, folders := loadSet(o.b)
	tree := o.b.TempDir()
	for name, folder := range folders {
		check(o.b, os.CopyFS(filepath.Join(tree, name, "bundle"), os.DirFS(folder)))
	}
	o.serveCatalog(tree)
	o.seat(packages, true)
	o.settle()

	var single times
	for _, name := range packages[:oneByOne] {
		time.Sleep(2 * time.Second) // The pause of upstream's run.
		single = append(single, o.subscribe(name))
	}
	time.Sleep(2 * time.Second)
	cost.one, cost.twenty = single.median(), o.subscribe(packages[oneByOne:]...).Seconds()
	o.settle()
	for _, c := range controllers {
		cost.mib, cost.cpu = cost.mib+c.peakMiB(), cost.cpu+c.cpuSeconds()
	}
	cost.writes = o.writes()
	cost.namespaces = o.addNamespaces(0, 100)
	return cost
}

func reportLoad(ours, theirs load, beside string) {
	report(row{"One Subscription to `Succeeded`", "s", ours.one, theirs.one, beside, 1.0 / 8})
	report(row{"Twenty at once", "s", ours.twenty, theirs.twenty, beside, 1.0 / 6})
	report(row{"Settled: peak memory", "MiB", ours.mib, theirs.mib, beside, 1.0 / 2})
	report(row{"Settled: CPU", "s", ours.cpu, theirs.cpu, beside, 1.0 / 5})
	report(row{"Settled: writes", "", ours.writes, theirs.writes, beside, 2.0 / 3})
	report(row{"100 more namespaces, with 3,000 copied CSVs", "s", ours.namespaces, theirs.namespaces, beside, 1.0 / 2})
}

func BenchmarkSubscriptions(b *testing.B) {
	scale := machineScale(b)
	var ours load
	b.Run("davit", func(b *testing.B) {
		o := startOLM(b)
		ours = o.measureLoad(o.controller)
		reportLoad(ours, carriedUpstream(scale), "Upstream, carried")

		run(b, peer(b, "kubectl"), "patch", "olmconfig", "cluster", "--type=merge", "-p", `{"spec":{"features":{"disableCopiedCSVs":true}}}`)
		time.Sleep(time.Second)
		o.settle()
		before := o.writes()
		o.addNamespaces(100, 200)
		report(row{"100 more with copies off: writes", "", o.writes() - before, 0, "None", 1})
	})
	b.Run("upstream", func(b *testing.B) {
		dir := os.Getenv("DAVIT_BENCH_UPSTREAM")
		if dir == "" || ours == (load{}) {
			b.Skip("needs davit's figures, and DAVIT_BENCH_UPSTREAM: a folder with OLM v0's programs olm and catalog")
		}
		o := prepareOLM(b)
		b.Setenv("KUBECONFIG", o.user.Kubeconfig)
		controllers := []*server{serve(b, filepath.Join(dir, "olm"), "--namespace", "olm"), serve(b, filepath.Join(dir, "catalog"), "--namespace", "olm")}
		b.Setenv("KUBECONFIG", o.admin.Kubeconfig)
		reportLoad(ours, o.measureLoad(controllers...), "Upstream, in this run")
	})
}

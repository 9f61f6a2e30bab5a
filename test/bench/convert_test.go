package bench

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/testkit"
)

// withPeak returns how many seconds a program takes, and its peak memory in MiB.
func withPeak(b *testing.B, program string, args ...string) (seconds, peak float64) {
	cmd, start := exec.CommandContext(b.Context(), program, args...), time.Now()
	if output, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%.2000s", cmd, err, output)
	}
	return time.Since(start).Seconds(), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}

// BenchmarkConvertFiles takes HelmReleases, one to a file, from v2beta1 to v2.
func BenchmarkConvertFiles(b *testing.B) {
	const text = `# The release of team %[1]d.
apiVersion: helm.toolkit.fluxcd.io/v2beta1
kind: HelmRelease
metadata:
  name: app-%[1]d
  namespace: apps
spec:
  interval: 10m
  chart:
    spec:
      chart: podinfo
      version: "6.5.*"
      sourceRef:
        kind: HelmRepository
        name: podinfo
  install:
    remediation:
      retries: 3
  values:
    replicaCount: 2
    resources:
      requests: {cpu: 100m, memory: 64Mi}
`
	program, flux := davit(b), peer(b, "flux")
	crds, _ := filepath.Glob(filepath.Join(testkit.Data(b, "community-operators", "operators", "flux", "2.3.0", "manifests"), "*helmrelease*"))
	tree := func(count int) string {
		dir := b.TempDir()
		for i := range count {
			write(b, filepath.Join(dir, fmt.Sprint("team-", i/20), fmt.Sprint("app-", i, ".yaml")), fmt.Appendf(nil, text, i))
		}
		return dir
	}
	convert := func(count int) []string {
		return []string{"crd", "convert", tree(count), "--crds", crds[0], "--rules", "../../examples/conversions/flux-helmrelease.yaml", "-y"}
	}
	var ours, theirs times
	for range 7 {
		ours.run(b, program, convert(1200)...)
		dir := tree(1200)
		// It takes only a path below the working directory.
		theirs.run(b, "env", "-C", dir, flux, "migrate", "-f", ".", "--yes")
	}
	report(row{work: "Converting 1,200 manifests", unit: "s", ours: ours.median(), beside: "flux migrate -f", theirs: theirs.median(), limit: 2})
	_, usualPeak := withPeak(b, program, convert(1200)...)
	seconds, peak := withPeak(b, program, convert(12_000)...)
	growth("Converting manifests", "s", ours.median(), seconds, 12)
	growth("Its peak memory", "MiB", usualPeak, peak, 2)
}

// conversionOf stores objects in a new CRD, and returns the arguments that convert them and a bare loop of patches over them.
func conversionOf(b *testing.B, client *kube.Client, count int, applied bool) (args []string, bare func() float64) {
	group := strings.ToLower(fmt.Sprintf("n%d-%t.example.com", count, applied))
	crd, err := client.CRDs.Create(b.Context(), crdtest.Widgets(group, crdtest.Version("v1*", "properties: {size: {type: integer}, girth: {type: integer}}"),
		crdtest.Version("v2", "properties: {girth: {type: integer}}")), metav1.CreateOptions{})
	check(b, err)
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("w", i)
	}
	widgets := client.In(versions.Resource(crd, "v1"), metav1.NamespaceDefault)
	check(b, kube.Each(b.Context(), names, func(ctx context.Context, name string) error {
		return kube.RetryIf(ctx, func(error) bool { return true }, func() (err error) {
			if widget := crdtest.Widget(crd, "v1", name, "size: 2"); applied {
				_, err = widgets.Apply(ctx, name, widget, metav1.ApplyOptions{FieldManager: "gitops"})
			} else {
				_, err = widgets.Create(ctx, widget, metav1.CreateOptions{FieldManager: "kubectl"})
			}
			return err
		})
	}))
	rules := write(b, filepath.Join(b.TempDir(), "rules.yaml"), fmt.Appendf(nil,
		"{apiVersion: davit.dev/v1alpha1, kind: Conversion, spec: {kinds: [{group: %s, kind: Widget, from: [v1], to: v2, rules: [{move: .spec.size, to: .spec.girth}]}]}}", group))
	return []string{"crd", "migrate", crd.Name, "--rules", rules, "--backup", rules + ".jsonl", "--allow", "VersionInUse", "-y"}, func() float64 {
		start := time.Now()
		check(b, kube.EachOf(b.Context(), 16, names, func(ctx context.Context, name string) error {
			_, err := client.In(versions.Resource(crd, "v2"), metav1.NamespaceDefault).Patch(ctx, name, types.MergePatchType, []byte(`{"spec": {"girth": 3}}`), metav1.PatchOptions{})
			return err
		}))
		return time.Since(start).Seconds()
	}
}

// BenchmarkConvertObjects times a whole conversion, with its plan, its checks and its backup.
func BenchmarkConvertObjects(b *testing.B) {
	program := davit(b)
	client, err := kube.New(freshCluster(b).Config)
	check(b, err)
	for _, applied := range []bool{false, true} {
		args, bare := conversionOf(b, client, 10_000, applied)
		seconds, _ := withPeak(b, program, args...)
		work := map[bool]string{false: "Converting 10,000 stored objects", true: "The same, of server-side applied objects"}[applied]
		report(row{work: work, unit: "s", ours: seconds, beside: "a bare loop of patches", theirs: bare(), limit: 1.5})
	}
}

func BenchmarkGrowthConversion(b *testing.B) {
	program := davit(b)
	client, err := kube.New(freshCluster(b).Config)
	check(b, err)
	args, _ := conversionOf(b, client, 10_000, false)
	usual, usualPeak := withPeak(b, program, args...)
	args, _ = conversionOf(b, client, 100_000, false)
	seconds, peak := withPeak(b, program, args...)
	growth("Converting stored objects", "s", usual, seconds, 12)
	growth("Its peak memory", "MiB", usualPeak, peak, 2)
}

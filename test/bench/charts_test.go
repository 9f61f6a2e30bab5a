package bench

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const monitoring = "kube-prometheus-stack"

// benchValues leaves out what needs real pods, or volumes.
var benchValues = map[string]string{
	monitoring:   "{grafana: {enabled: false}, prometheusOperator: {admissionWebhooks: {enabled: false}, tls: {enabled: false}}}",
	"argo-cd":    "{}",
	"postgresql": "{primary: {persistence: {enabled: false}}}",
	"redis":      "{master: {persistence: {enabled: false}}, replica: {persistence: {enabled: false}}}",
}

func chartFolder(b *testing.B, name string) string {
	b.Helper()
	charts := os.Getenv("DAVIT_BENCH_CHARTS")
	if charts == "" {
		b.Skip("needs real charts: set DAVIT_BENCH_CHARTS")
	}
	folder, err := filepath.Abs(filepath.Join(charts, name))
	check(b, err)
	return folder
}

// chartArgs names a chart and its values, as both davit and Helm take them.
func chartArgs(b *testing.B, name string) []string {
	b.Helper()
	return []string{chartFolder(b, name), "-f", write(b, filepath.Join(b.TempDir(), "values.yaml"), []byte(benchValues[name]))}
}

// costs is the times of several runs, and the most memory that each had resident.
type costs struct {
	times
	peaks []float64
}

func (c *costs) run(b *testing.B, program string, args ...string) {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), program, args...)
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = io.Discard, &log
	start := time.Now()
	check(b, cmd.Start())
	ended, peak := make(chan struct{}), make(chan float64, 1)
	go func() { peak <- watchPeak(cmd.Process.Pid, ended) }()
	err := cmd.Wait()
	c.times = append(c.times, time.Since(start))
	close(ended)
	if c.peaks = append(c.peaks, <-peak); err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, &log)
	}
}

// watchPeak returns a process's peak in MiB as it was last seen. The figure in its resource
// usage would not do: Linux starts that from the peak of the parent, which is this large program.
func watchPeak(pid int, ended <-chan struct{}) (peak float64) {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ended:
			return peak
		case <-ticker.C:
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			_, rest, _ := strings.Cut(string(status), "VmHWM:")
			var kiB float64
			if _, err := fmt.Sscan(rest, &kiB); err == nil {
				peak = kiB / 1024
			}
		}
	}
}

func (c *costs) peak() float64 { return slices.Sorted(slices.Values(c.peaks))[len(c.peaks)/2] }

func reportCosts(work string, ours, theirs *costs, beside string, limit float64) {
	report(row{work, "s", ours.median(), theirs.median(), beside, limit})
	report(row{"Its peak memory", "MiB", ours.peak(), theirs.peak(), "The same", 1.5})
}

func BenchmarkChartRender(b *testing.B) {
	for _, name := range []string{monitoring, "argo-cd", "postgresql"} {
		chart := chartArgs(b, name)
		program, helm := davit(b), peer(b, "helm")
		var ours, theirs costs
		for range 15 {
			ours.run(b, program, append([]string{"render"}, chart...)...)
			theirs.run(b, helm, append([]string{"template", "--include-crds"}, chart...)...)
		}
		reportCosts("Render "+name, &ours, &theirs, "`helm template --include-crds`", 0.9)
	}
}

// onFreshClusters runs each side in turn. A cluster that has had the CRDs would spare the next side most of its work.
func onFreshClusters(b *testing.B, rounds int, ours, theirs func(*testing.B)) {
	b.Helper()
	for i := range 2 * rounds {
		b.Run([]string{"davit", "peer"}[i%2], func(b *testing.B) {
			freshCluster(b)
			b.Setenv("KUBECACHEDIR", b.TempDir())
			[]func(*testing.B){ours, theirs}[i%2](b)
		})
	}
}

func BenchmarkChartInstall(b *testing.B) {
	chart := chartArgs(b, monitoring)
	program, helm := davit(b), peer(b, "helm")
	side := func(install, change *costs, program string, args ...string) func(*testing.B) {
		args = slices.Concat(args, chart, []string{"-n", "monitoring"})
		return func(b *testing.B) {
			install.run(b, program, args...)
			change.run(b, program, slices.Concat(args, []string{"--set", "prometheusOperator.logLevel=debug"})...)
		}
	}
	var ours, ourChange, theirs, theirChange costs
	onFreshClusters(b, 3,
		side(&ours, &ourChange, program, "install", "-y", "--name", "monitoring"),
		side(&theirs, &theirChange, helm, "upgrade", "--install", "--wait", "--create-namespace", "monitoring"))
	if len(ours.times) > 0 && len(theirs.times) > 0 {
		reportCosts("Install "+monitoring+", to ready", &ours, &theirs, "`helm upgrade --install --wait`", 0.75)
		reportCosts("The same with one value changed", &ourChange, &theirChange, "The same", 0.25)
	}
}

func BenchmarkChartStack(b *testing.B) {
	stack := "apiVersion: davit.dev/v1alpha1\nkind: Stack\nmetadata: {name: platform}\nspec:\n  components:\n"
	releases := "helmDefaults: {wait: true}\nreleases:\n"
	for _, name := range []string{monitoring, "argo-cd", "postgresql", "redis"} {
		stack += fmt.Sprintf("  - {name: %[1]s, namespace: %[1]s, source: %[2]q, values: %[3]s}\n", name, "./"+name, benchValues[name])
		releases += fmt.Sprintf("- {name: %[1]s, namespace: %[1]s, chart: %[2]q, values: [%[3]s]}\n", name, "./"+name, benchValues[name])
	}
	folder := b.TempDir()
	check(b, os.CopyFS(folder, os.DirFS(chartFolder(b, "."))))
	program, helm, helmfile := davit(b), peer(b, "helm"), peer(b, "helmfile")
	stackFile, helmfileFile := write(b, filepath.Join(folder, "stack.yaml"), []byte(stack)), write(b, filepath.Join(folder, "helmfile.yaml"), []byte(releases))
	var ours, theirs times
	onFreshClusters(b, 3,
		func(b *testing.B) { ours.run(b, program, "install", "-y", stackFile) },
		func(b *testing.B) {
			theirs.run(b, helmfile, "sync", "--skip-deps", "--helm-binary", helm, "-f", helmfileFile)
		})
	if len(ours) > 0 && len(theirs) > 0 {
		report(row{"A stack of four charts, to ready", "s", ours.median(), theirs.median(), "`helmfile sync`", 0.6})
	}
}

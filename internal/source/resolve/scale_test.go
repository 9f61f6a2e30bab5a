package resolve_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// chain has every version of each package need the next package. The last needs end.
func chain(length, versions int, end string) resolve.Request {
	var text strings.Builder
	text.WriteString("a@1.0.0 needs=p0@>0.0.0;")
	for p := range length {
		need := fmt.Sprintf("needs=p%d@>0.0.0", p+1)
		if p == length-1 {
			need = end
		}
		for v := range versions {
			fmt.Fprintf(&text, "p%d@1.%d.0 %s;", p, v, need)
		}
	}
	return request(text.String(), "")
}

// pigeons needs one more package than there are APIs for them to provide.
func pigeons(holes int) resolve.Request {
	root, rest := "a@1.0.0", ""
	for p := range holes + 1 {
		root += fmt.Sprintf(" needs=p%d@>0.0.0", p)
		for h := range holes {
			rest += fmt.Sprintf(";p%d@1.%d.0 api=H%d", p, h, h)
		}
	}
	return request(root+rest, "")
}

func longChannel(versions int) resolve.Request {
	var text strings.Builder
	for v := 1; v <= versions; v++ {
		fmt.Fprintf(&text, "a@1.%d.0 replaces=1.%d.0;", v, v-1)
	}
	return request(text.String(), "a@1.0.0")
}

type scaleCase struct {
	name    string
	request resolve.Request
	steps   int
	refusal finding.Code
}

func scaleCases() []scaleCase {
	return []scaleCase{
		{name: "chain of 50", request: chain(50, 100, ""), steps: 51},
		{name: "chain of 50 that fails at its end", request: chain(50, 100, "needsAPI=X"), refusal: resolve.DependencyMissing},
		{name: "conflict of 6", request: pigeons(5), refusal: resolve.DependencyConflict},
		{name: "conflict of 21", request: pigeons(20), refusal: resolve.ResolutionTooHard},
	}
}

func (c scaleCase) run(tb testing.TB) {
	tb.Helper()
	result, err := resolve.Resolve(tb.Context(), c.request)
	if err != nil || len(result.Steps) != c.steps || c.refusal != "" && !result.Findings.Has(c.refusal) {
		tb.Fatalf("got %d steps, %v, %v", len(result.Steps), result.Findings, err)
	}
	if text := fmt.Sprint(result.Findings); len(text) > 600 {
		tb.Errorf("the explanation is too long to read: %s", text)
	}
}

func upgradeThrough(tb testing.TB, req resolve.Request, hops int) {
	tb.Helper()
	if path, err := resolve.Upgrade(tb.Context(), req); err != nil || len(path.Hops) != hops {
		tb.Fatalf("got %d hops, %v, %v", len(path.Hops), path.Findings, err)
	}
}

func TestScale(t *testing.T) {
	for _, c := range scaleCases() {
		t.Run(c.name, func(t *testing.T) { c.run(t) })
	}
	t.Run("channel of 1000", func(t *testing.T) { upgradeThrough(t, longChannel(1000), 1000) })
}

func BenchmarkScale(b *testing.B) {
	for _, c := range scaleCases() {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				c.run(b)
			}
		})
	}
}

// BenchmarkLongChannel takes the two sizes in turn, so that both meet the same noise.
func BenchmarkLongChannel(b *testing.B) {
	const rounds = 100
	sizes := []int{100, 1000}
	requests, spent := []resolve.Request{longChannel(sizes[0]), longChannel(sizes[1])}, make([]float64, len(sizes))
	for range rounds {
		for i, req := range requests {
			start := time.Now()
			upgradeThrough(b, req, sizes[i])
			spent[i] += time.Since(start).Seconds() * 1000 / rounds
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(spent[0], "ms/100")
	b.ReportMetric(spent[1], "ms/1000")
	b.ReportMetric(spent[1]/spent[0], "ratio")
}

func FuzzConstraint(f *testing.F) {
	f.Add(`{"any":{"constraints":[{"package":{"packageName":"b","versionRange":">=1.x || 2.0.0"}},{"not":{}}]}}`, "^1")
	f.Add(`{"cel":{"rule":"properties.size() > 0"}}`, "1.0.0+a")
	f.Fuzz(func(t *testing.T, constraint, version string) {
		req := request("a@1.0.0 constraint={}; b@1.0.0", "")
		req.Catalogs[0].(*memoryCatalog).packages["a"].Bundles[0].Properties[1].Value = []byte(constraint)
		req.Version = version
		if result, err := resolve.Resolve(t.Context(), req); err == nil && (len(result.Steps) == 0) != (result.Findings.Err() != nil) {
			t.Errorf("got %s with %v", steps(result), result.Findings)
		}
	})
}

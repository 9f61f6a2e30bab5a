package crd_test

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/versions"
)

var benchObjects = flag.Int("objects", 10_000, "the number of objects in the CRD benchmarks; the scaling one also runs ten times as many")

func (w *world) idleVersion() string {
	return map[string]string{"v1": "v2", "v2": "v1"}[versions.Storage(w.live())]
}

// flip moves storage to the other of two versions, so that every object needs rewriting.
func (w *world) flip() string {
	to := w.idleVersion()
	w.storeIn(to)
	return to
}

// BenchmarkMigrate compares a whole migration, plan and checks included, with empty merge
// patches from 16 workers that already know the names, which is about the server's limit.
func BenchmarkMigrate(b *testing.B) {
	w := newWorld(b, v("v1*", sized), v("v2", sized))
	w.fill("v1", *benchObjects)
	var bare, whole time.Duration
	for b.Loop() {
		took, _ := measure(func() {
			m := &migrate.Migrator{Client: w.client}
			plan, err := m.PlanMigration(b.Context(), w.live(), w.idleVersion())
			w.must(err)
			w.must(m.Run(b.Context(), plan))
		})
		whole += took

		to := w.flip()
		time.Sleep(time.Second)
		took, _ = measure(func() {
			var group errgroup.Group
			group.SetLimit(16)
			for i := range *benchObjects {
				group.Go(func() error {
					_, err := w.in(to).Patch(b.Context(), fmt.Sprint("w", i), types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
					return err
				})
			}
			w.must(group.Wait())
		})
		bare += took
		if got := w.etcd(); got[to] != *benchObjects {
			b.Fatalf("the bare loop left %v", got)
		}
	}
	b.ReportMetric(whole.Seconds()/float64(b.N), "migrate-s")
	b.ReportMetric(bare.Seconds()/float64(b.N), "bare-s")
	b.ReportMetric(whole.Seconds()/bare.Seconds(), "x-bare")
}

// BenchmarkScaling reports how time and live heap grow with ten times the objects.
func BenchmarkScaling(b *testing.B) {
	const stricter = "properties: {size: {type: integer, x-kubernetes-validations: [{rule: self % 2 == 0}]}}"
	var worlds []*world
	for _, n := range []int{*benchObjects, 10 * *benchObjects} {
		w := newWorld(b, v("v1*", sized), v("v2", sized))
		w.fill("v1", n)
		worlds = append(worlds, w)
	}
	for _, job := range []struct {
		name    string
		repeats int
		run     func(*world)
	}{
		{"check", 5, func(w *world) {
			found, err := migrate.Scan(w.Context(), w.client, w.live(), crdtest.Widgets(w.crd.Spec.Group, v("v1*", stricter), v("v2", sized)))
			if err != nil || found.Err() == nil {
				b.Fatalf("got %v, %v", found, err)
			}
		}},
		{"backup", 5, func(w *world) { w.backUp() }},
		{"migrate", 1, func(w *world) {
			w.flip()
			w.must(w.migrator().Migrate(w.Context(), w.crd.Name))
		}},
	} {
		b.Run(job.name, func(b *testing.B) {
			for b.Loop() {
				// A short run is repeated, and on both sides of the long one, so that they meet the same noise.
				small := func() {
					for range job.repeats {
						job.run(worlds[0])
					}
				}
				before, smallHeap := measure(small)
				largeTime, largeHeap := measure(func() { job.run(worlds[1]) })
				after, _ := measure(small)
				smallTime := (before + after) / time.Duration(2*job.repeats)
				b.ReportMetric(smallTime.Seconds(), "small-s")
				b.ReportMetric(largeTime.Seconds()/smallTime.Seconds(), "x-time")
				b.ReportMetric(smallHeap/(1<<20), "small-MiB")
				b.ReportMetric(largeHeap/smallHeap, "x-heap")
			}
		})
	}
}

// measure returns how long work takes, and the most bytes that a collection found alive meanwhile.
func measure(work func()) (time.Duration, float64) {
	runtime.GC()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	peak := make(chan uint64, 1)
	go func() {
		sample, most := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			metrics.Read(sample)
			most = max(most, sample[0].Value.Uint64())
		}
		peak <- most
	}()
	start := time.Now()
	work()
	took := time.Since(start)
	stop()
	return took, float64(<-peak)
}

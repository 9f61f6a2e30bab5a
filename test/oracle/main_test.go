// Package oracle_test checks the davit binary's promises with a model that shares
// no code with it. Seeded sequences of operations run on a real control plane while
// other actors plant data, and each run is judged by what the cluster then contains.
// By default it takes a fixed sample. For a long run that prints its counts:
//
//	go test ./test/oracle -v -timeout 1h -seed 2 -operations 2000
package oracle_test

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

var (
	seed       = flag.Uint64("seed", 1, "chooses the sequences")
	operations = flag.Int("operations", 100, "the least number of times to run davit")
	only       = flag.Int("sequence", 0, "the one sequence to play")
	program    = flag.String("davit", "", "the absolute path of the binary to judge (default: build it)")
)

const (
	// sequenceLength is the number of operations after which a sequence ends.
	sequenceLength = 15
	// atOnce exceeds the cores of a small machine, because a run mostly waits for controllers.
	atOnce = 8
	// sequencesPerCluster is limited because each leaves volumes and CRDs, which slow the control plane.
	sequencesPerCluster = 36
)

func TestRandomSequences(t *testing.T) {
	binary := *program
	if binary == "" {
		binary = filepath.Join(t.TempDir(), "davit")
		if log, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "../../cmd/davit").CombinedOutput(); err != nil {
			t.Fatalf("build davit: %v\n%s", err, log)
		}
	}
	count := newTally()
	start := time.Now()
	defer func() { t.Logf("seed %d, %s\n%s", *seed, time.Since(start).Round(time.Second), count) }()
	if *only != 0 {
		newSequence(t, *only, startCluster(t), binary, count).play()
		return
	}

	played := 0
	// A sequence can end early, so more are played until there have been enough operations.
	wanted := func() int { return (*operations - count.operations() + sequenceLength - 1) / sequenceLength }
	for n := 1; wanted() > 0; n++ {
		before := count.operations()
		t.Run(fmt.Sprint("cluster-", n), func(t *testing.T) {
			cluster := startCluster(t)
			for last := played + sequencesPerCluster; wanted() > 0 && played < last; {
				var group errgroup.Group
				group.SetLimit(atOnce)
				for range min(wanted(), last-played) {
					played++
					number := played
					group.Go(func() error {
						t.Run(fmt.Sprint("sequence-", number), func(t *testing.T) { newSequence(t, number, cluster, binary, count).play() })
						return nil
					})
				}
				_ = group.Wait()
			}
		})
		if count.operations() == before {
			return // It was skipped, or the control plane did not start.
		}
	}
}

// startCluster returns a control plane with the storage classes and the CRDs that all sequences use.
func startCluster(t *testing.T) *testcluster.Cluster {
	cluster := testcluster.Start(t)
	cluster.NeedControllers(t)
	for name, grows := range map[string]bool{growingClass: true, fixedClass: false} {
		class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: "example.com/none", AllowVolumeExpansion: &grows}
		must(cluster.Client.StorageV1().StorageClasses().Create(t.Context(), class, metav1.CreateOptions{}))(t)
	}
	for kind, scope := range map[string]string{widget: "Namespaced", tenant: "Cluster"} {
		definition := openCRD(sharedGroup, kind, scope)
		must(client(cluster, keyOf(definition)).Create(t.Context(), definition, metav1.CreateOptions{}))(t)
		testkit.Eventually(t, func() error {
			_, err := client(cluster, key{kind: kind}).List(t.Context(), metav1.ListOptions{})
			return err
		})
	}
	return cluster
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

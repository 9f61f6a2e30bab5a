package guard_test

import (
	"errors"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/guard"
)

func TestDavitsOwnRunsPass(t *testing.T) {
	t.Setenv("DAVIT_CACHE_DIR", t.TempDir())
	for _, state := range []string{"up", "down"} {
		t.Run(state, func(t *testing.T) {
			c := newCluster(t)
			if stop := c.enforce(); state == "down" {
				stop()
			}
			run := func(status int, command string) string {
				t.Helper()
				command = strings.ReplaceAll(command, "FILE", filepath.Join(t.TempDir(), "saved.jsonl"))
				output := c.davit(status, append(strings.Fields(command), "-y")...)
				if strings.Contains(output, "guard") {
					t.Errorf("davit %s met the guard:\n%s", command, output)
				}
				return output
			}
			run(0, "install bookshop --catalog ../../examples/catalog --version 1.1.0 --no-deps -n books")
			run(0, "install ../../examples/shop.yaml -n books")
			c.says(run(3, "upgrade bookshop --version 1.2.0 --no-deps -n books"), "ValueDropped")
			run(0, "upgrade bookshop --version 1.2.0 --no-deps -n books --allow ValueDropped --backup FILE")
			c.says(run(0, "upgrade bookshop --version 2.0.0 --no-deps -n books"), "migrate")
			run(0, "rollback bookshop -n books")
			run(0, "uninstall shop -n books")
			run(0, "uninstall bookshop -n books --delete-crds")

			w := c.newWidgets("retired")
			w.annotate(consentFor(w.live().UID, "ValueDropped", time.Hour))
			c.must(w.apply(w.with(crdtest.Version("v1*", withBanner), crdtest.Version("v2", noBanner)), metav1.PatchOptions{}))
			w.patch(`{"metadata": {"annotations": null}}`)
			w.store("corner", "{banner: "+secret+"}")
			run(0, "crd retire "+w.crd.Name+" v1 --allow VersionInUse --allow ValueDropped --backup FILE")
			// What davit has vouched for opens nothing for others.
			if err := w.apply(w.with(crdtest.Version("v2*", "required: [size]\n"+noBanner)), metav1.PatchOptions{}); err == nil {
				t.Error("another tool's harmful change went through")
			}
			run(0, "crd delete "+w.crd.Name+" --backup FILE")
		})
	}
}

func TestUninstallLeavesNothing(t *testing.T) {
	c := newCluster(t)
	c.NeedControllers(t)
	stop := c.enforce()
	w := c.newWidgets("left", "corner")
	c.follow(c.refused(w.change(smallerSize), "ObjectInvalid"))
	stop()
	c.davit(0, "guard", "uninstall", "-y")
	if _, err := c.Client.CoreV1().Namespaces().Get(t.Context(), guard.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) || len(w.live().Annotations) > 0 {
		t.Errorf("the namespace: %v; the CRD's annotations: %v", err, w.live().Annotations)
	}
	c.says(c.davit(1, "guard", "status"), "not installed")
	w.keepsBanner("corner")

	// What someone has put in the guard's namespace is theirs.
	c.enforce()()
	theirs := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "dashboard"}}
	_, err := c.Client.CoreV1().ConfigMaps(guard.Name).Create(t.Context(), theirs, metav1.CreateOptions{})
	c.must(err)
	c.davit(0, "uninstall", "guard", "-n", guard.Name, "-y")
	namespace, err := c.Client.CoreV1().Namespaces().Get(t.Context(), guard.Name, metav1.GetOptions{})
	if c.must(err); namespace.DeletionTimestamp != nil {
		t.Error("the namespace goes, with someone's ConfigMap")
	}
}

func TestNoDeletionSlipsThroughAChangeOfForm(t *testing.T) {
	c := newCluster(t)
	c.NeedControllers(t)
	c.enforce()
	w := c.newWidgets("switched", "corner")
	var deleting errgroup.Group
	var stop atomic.Bool
	deleting.Go(func() error {
		for !stop.Load() {
			if c.client.CRDs.Delete(t.Context(), w.crd.Name, metav1.DeleteOptions{}) == nil {
				return errors.New("the CRD was deleted")
			}
		}
		return nil
	})
	defer func() {
		stop.Store(true)
		c.must(deleting.Wait())
	}()
	c.davit(0, "guard", "install", "--policy-only", "-y")
	c.says(c.davit(0, "guard", "status", "-o", "json"), `"policyOnly": true`)
	c.davit(0, "guard", "install", "--url", "https://127.0.0.1:1", "-y")
	c.says(c.davit(3, "guard", "status", "-o", "json"), `"policyOnly": false`)
}

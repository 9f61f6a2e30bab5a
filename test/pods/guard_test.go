package pods_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/davit-k8s/davit/internal/testkit"
)

const (
	guardHome  = "davit-guard"
	shopsCRD   = "shops.guarded.example.com"
	withBanner = "title: {type: string}, banner: {type: string}"
	noBanner   = "title: {type: string}"
)

func shops(properties string) string {
	return `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ` + shopsCRD + `}, spec: {
  group: guarded.example.com, scope: Namespaced, names: {kind: Shop, plural: shops}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {` + properties + `} } } } } }] } }
`
}

func TestTheGuardStopsEveryTool(t *testing.T) {
	c := newCluster(t, guardHome)
	install := []string{"guard", "install", "--push-image", c.registry + "/davit:guard", "-y", "--timeout", "5m"}
	c.davit(install...)
	if warning := c.must(c.try("", "sh", "-c", "kubectl label namespace "+guardHome+" pod-security.kubernetes.io/enforce=restricted 2>&1")); strings.Contains(warning, "Warning") {
		t.Errorf("its pods are not restricted: %s", warning)
	}
	if status := c.davit("guard", "status", "-o", "json"); !strings.Contains(status, `"healthy": true`) || !strings.Contains(c.davit(install...), "No changes") {
		t.Errorf("it is not healthy, or a second run changes it")
	}
	t.Run("a review from anyone else is not answered", c.within(func(c *cluster) {
		_, err := c.try("{}", "kubectl", "create", "--raw", "/api/v1/namespaces/"+guardHome+"/services/https:davit-guard:https/proxy/", "-f", "-")
		c.failsWith(err, "NotFound")
	}))
	for _, helm := range []string{"helm", "helm3"} {
		t.Run(helm, c.within(func(c *cluster) { c.helmLosesNothing(helm) }))
	}
	t.Run("Flux and the garbage collector", c.within((*cluster).pruningLosesNothing))
	t.Run("disruptions", c.within(func(c *cluster) { c.failsNoHarmlessRequest(install) }))

	t.Run("a killed replica", c.within((*cluster).outlivesAKill))

	c.kubectl("scale", "-n", guardHome, "deployment/davit-guard", "--replicas=0")
	c.kubectl("wait", "-n", guardHome, "pods", "--all", "--for=delete", "--timeout=2m")
	c.removeShops()
	c.must(c.fluxApply(withBanner))
	_, err := c.try("", c.bin("davit"), "doctor")
	c.failsWith(err, "GuardDown")
	c.davit("guard", "uninstall", "-y")
	c.kubectl("delete", "crd", shopsCRD)
	if left := c.kubectl("get", "namespaces,clusterroles,clusterrolebindings,validatingwebhookconfigurations", "-o", "name"); strings.Contains(left, "guard") {
		t.Errorf("something of the guard is left among:\n%s", left)
	}
}

func (c *cluster) within(test func(*cluster)) func(*testing.T) {
	return func(t *testing.T) {
		inner := *c
		inner.t = t
		test(&inner)
	}
}

func (c *cluster) failsWith(err error, part string) {
	c.t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		c.t.Fatalf("got %v, want a failure with %s", err, part)
	}
}

func (c *cluster) storeShop() {
	c.t.Helper()
	testkit.Eventually(c.t, func() error {
		_, err := c.try("---\n{apiVersion: guarded.example.com/v1, kind: Shop, metadata: {name: corner}, spec: {banner: Sale}}", "kubectl", "apply", "-f", "-")
		return err
	})
}

func (c *cluster) keepsTheShop() {
	c.t.Helper()
	if banner := c.kubectl("get", shopsCRD+"/corner", "-o", "jsonpath={.spec.banner}"); banner != "Sale" {
		c.t.Fatalf("the banner is %q", banner)
	}
}

func (c *cluster) allow(code string) {
	c.t.Helper()
	c.davit("guard", "allow", shopsCRD, "--allow", code, "--backup", filepath.Join(c.t.TempDir(), "shops.jsonl"), "-y")
}

func (c *cluster) removeShops() {
	c.t.Helper()
	c.allow("CRDHasObjects")
	c.kubectl("delete", "crd", shopsCRD)
}

// helmLosesNothing also holds the manual to what it says of the state that Helm is left in.
func (c *cluster) helmLosesNothing(program string) {
	chart := c.t.TempDir()
	c.must("", os.Mkdir(filepath.Join(chart, "templates"), 0o700))
	for name, content := range map[string]string{
		"Chart.yaml":          "{apiVersion: v2, name: shops, version: 1.0.0}",
		"templates/crd.yaml":  shops(" {{ .Values.fields }}"),
		"templates/rest.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: shops}}",
	} {
		c.must("", os.WriteFile(filepath.Join(chart, name), []byte(content), 0o600))
	}
	helm := func(args ...string) error {
		_, err := c.try("", program, args...)
		return err
	}
	upgrade := func(fields string) error {
		return helm("upgrade", "--install", "shops", chart, "--set-literal", "fields="+fields)
	}
	isLeft := func(status string) {
		c.t.Helper()
		c.keepsTheShop()
		if got := c.must(c.try("", program, "status", "shops")); !strings.Contains(got, "STATUS: "+status) {
			c.t.Errorf("want the status %s in:\n%s", status, got)
		}
	}
	c.must("", upgrade(noBanner))
	c.must("", upgrade(withBanner))
	c.storeShop()

	c.failsWith(upgrade(noBanner), "ValueDropped")
	isLeft("failed")
	c.must("", helm("rollback", "shops", "2"))
	c.failsWith(helm("rollback", "shops", "1"), "ValueDropped")
	isLeft("failed")
	c.must("", upgrade(withBanner))

	c.failsWith(helm("uninstall", "shops"), "failed to delete release")
	isLeft("uninstalling")
	if rest := c.kubectl("get", "configmap", "shops", "--ignore-not-found"); rest != "" {
		c.t.Errorf("the rest of the release is still there: %s", rest)
	}
	c.allow("CRDHasObjects")
	c.must("", helm("uninstall", "shops"))
	c.kubectl("wait", "--for=delete", "crd/"+shopsCRD, "--timeout=2m")
}

// fluxApply makes the requests of Flux's kustomize-controller: a forced server-side apply, first as a dry run.
func (c *cluster) fluxApply(properties string) (string, error) {
	apply := []string{"apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-f", "-"}
	if output, err := c.try(shops(properties), "kubectl", append(apply, "--dry-run=server")...); err != nil {
		return output, err
	}
	return c.try(shops(properties), "kubectl", apply...)
}

func (c *cluster) pruningLosesNothing() {
	c.must(c.fluxApply(withBanner))
	c.storeShop()
	_, err := c.fluxApply(noBanner)
	c.failsWith(err, "ValueDropped")
	_, err = c.try("", "kubectl", "delete", "crd", shopsCRD, "--cascade=background")
	c.failsWith(err, "CRDHasObjects")

	uid := c.kubectl("create", "clusterrole", "owner", "--verb=get", "--resource=pods", "-o", "jsonpath={.metadata.uid}")
	c.kubectl("patch", "crd", shopsCRD, "--type=merge", "-p",
		`{"metadata": {"ownerReferences": [{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "name": "owner", "uid": "`+uid+`"}]}}`)
	c.kubectl("delete", "clusterrole", "owner")
	testkit.Eventually(c.t, func() error {
		if events := c.kubectl("get", "events", "--field-selector", "reason=ChangeRefused"); !strings.Contains(events, "DELETE by system") {
			return fmt.Errorf("the garbage collector has not been refused:\n%s", events)
		}
		return nil
	})
	c.kubectl("patch", "crd", shopsCRD, "--type=merge", "-p", `{"metadata": {"ownerReferences": null}}`)
	c.keepsTheShop()
}

// failsNoHarmlessRequest keeps asking for a change that the guard must judge, while the guard is disturbed.
func (c *cluster) failsNoHarmlessRequest(install []string) {
	var asking errgroup.Group
	var stop atomic.Bool
	requests := 0
	asking.Go(func() error {
		for ; !stop.Load(); requests++ {
			if _, err := c.try(shops("banner: {type: string}"), "kubectl", "apply", "--server-side", "--force-conflicts", "--validate=false", "--dry-run=server", "-f", "-"); err != nil {
				return err
			}
		}
		return nil
	})
	defer func() {
		stop.Store(true)
		c.must("", asking.Wait())
		c.t.Logf("%d requests passed", requests)
	}()
	settle := func() {
		c.kubectl("rollout", "status", "-n", guardHome, "deployment/davit-guard", "--timeout=3m")
		c.awaitField(guardHome, "deployment/davit-guard", ".status.readyReplicas", "2")
	}

	const bundle = "jsonpath={.webhooks[0].clientConfig.caBundle}"
	before := c.kubectl("get", "validatingwebhookconfiguration", "crds.guard.davit.dev", "-o", bundle)
	c.kubectl("patch", "-n", guardHome, "secret", "davit-guard-cert", "--type=merge", "-p", `{"data": null}`)
	testkit.Eventually(c.t, func() error {
		if c.kubectl("get", "validatingwebhookconfiguration", "crds.guard.davit.dev", "-o", bundle) == before {
			return errors.New("the certificate has not been renewed")
		}
		return nil
	})

	for _, how := range [][]string{nil, {"--force", "--grace-period=0"}} {
		c.kubectl(append([]string{"delete", "-n", guardHome, strings.Fields(c.kubectl("get", "-n", guardHome, "pods", "-o", "name"))[0]}, how...)...)
		settle()
	}

	upgrade := slices.Clone(install)
	upgrade[3] = c.registry + "/davit-next:guard"
	c.davit(upgrade...)
	settle()
}

// outlivesAKill ends a replica with no chance to drain. The API server does not try the other, so until the Service has dropped it
// a request that can do harm may fail, and must never pass.
func (c *cluster) outlivesAKill() {
	c.removeShops()
	c.must(c.fluxApply(withBanner))
	c.storeShop()
	ids := c.kubectl("get", "-n", guardHome, "pods", "-o", "jsonpath={.items[0].metadata.name} {.items[0].status.containerStatuses[0].containerID}")
	pod, container, _ := strings.Cut(ids, " containerd://")
	c.must(c.try("", "ctr", "--address", filepath.Join(c.dir, "containerd.sock"), "--namespace", "k8s.io", "tasks", "kill", "--signal", "SIGKILL", container))
	round := 0
	testkit.Eventually(c.t, func() error {
		round++
		c.must(c.fluxApply(withBanner))
		c.kubectl("label", "--overwrite", "crd", shopsCRD, fmt.Sprint("round=", round))
		if _, err := c.fluxApply(noBanner); err == nil {
			c.t.Fatal("a harmful change has passed")
		}
		if state := c.kubectl("get", "-n", guardHome, "pod", pod, "-o", "jsonpath={.status.containerStatuses[0]['restartCount','ready']}"); state != "1 true" {
			return fmt.Errorf("its restarts and readiness are %s", state)
		}
		return nil
	})
	_, err := c.fluxApply(noBanner)
	c.failsWith(err, "ValueDropped")
}

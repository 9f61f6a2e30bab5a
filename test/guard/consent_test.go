package guard_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/testkit"
)

func consentFor(uid types.UID, codes string, lasts time.Duration) string {
	return fmt.Sprintf("%s %s %s", uid, codes, time.Now().Add(lasts).UTC().Format(time.RFC3339))
}

func (w *widgets) annotate(value string) {
	w.t.Helper()
	w.patch(fmt.Sprintf(`{"metadata": {"labels": {"guard.davit.dev/consented": "true"}, "annotations": {"guard.davit.dev/allow": %q}}}`, value))
}

// ship applies the CRD as it is, with the annotations that a chart could work out by a lookup.
func (w *widgets) ship() {
	w.t.Helper()
	live, shipped := w.live(), w.crd.DeepCopy()
	shipped.Annotations = map[string]string{
		consent.Annotation:        consentFor(live.UID, "ValueDropped,CRDHasObjects", time.Hour),
		consent.CheckedAnnotation: fmt.Sprintf("%s/%d/kustomize-controller", live.UID, live.Generation),
	}
	w.must(w.apply(shipped, metav1.PatchOptions{}))
}

func TestConsentIsNarrow(t *testing.T) {
	c := newCluster(t)
	c.enforce()

	c.run("the printed command saves the objects, and allows that alone", func(c *cluster) {
		w, other := c.newWidgets("narrow", "corner"), c.newWidgets("other", "corner")
		c.says(c.davit(3, "guard", "allow", w.crd.Name, "--allow", "ValueDropped", "-y"), "BackupRequired")
		c.says(c.davit(2, "guard", "allow", w.crd.Name, "-y"), "nothing is allowed")
		c.says(c.davit(2, "guard", "allow", w.crd.Name, "--allow", "ValueDropped:"+other.crd.Name, "-y"), "nothing is allowed")
		c.follow(c.refused(w.change(noBanner), "ValueDropped"))
		c.says(c.davit(0, "guard", "status"), w.crd.Name)
		c.refused(w.remove(), "CRDHasObjects")
		c.refused(w.change(smallerSize), "ObjectInvalid")
		c.refused(other.change(noBanner), "ValueDropped")
		c.must(w.change(noBanner))
		c.says(w.warnings, "allowed by consent: ValueDropped")

		c.follow(c.refused(w.change("properties: {size: {type: integer, maximum: 1}}"), "ObjectInvalid"))
		c.must(w.change("properties: {size: {type: integer, maximum: 1}}"))
	})

	c.run("what was saved comes back", func(c *cluster) {
		w, file := c.newWidgets("restored", "corner"), filepath.Join(c.t.TempDir(), "saved.jsonl")
		c.davit(0, "guard", "allow", w.crd.Name, "--allow", "CRDHasObjects", "--backup", file, "-y")
		given := w.live().Annotations[consent.Annotation]
		c.must(w.remove())
		w.awaitGone()
		c.davit(0, "crd", "restore", file, "-y")
		w.keepsBanner("corner")
		w.annotate(given)
		c.refused(w.remove(), "CRDHasObjects")
	})

	c.run("only for an hour", func(c *cluster) {
		w := c.newWidgets("timed", "corner")
		for _, lasts := range []time.Duration{-time.Second, 2 * time.Hour} {
			w.annotate(consentFor(w.live().UID, "ValueDropped", lasts))
			c.refused(w.change(noBanner), "ValueDropped")
		}
		c.must(consent.WithdrawSpent(c.t.Context(), c.client))
		if left := w.live().Annotations; len(left) > 0 {
			c.t.Errorf("it still has %v", left)
		}
	})

	c.run("a chart cannot ship it", func(c *cluster) {
		w := c.newWidgets("shipped", "corner")
		w.ship()
		c.refused(w.remove(), "does not count: it was applied together with the CRD's spec")
		c.refused(w.change(noBanner), "ValueDropped")
		c.follow(c.refused(w.remove(), "CRDHasObjects"))
		c.must(w.remove())
	})
}

func (w *widgets) awaitGone() {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		if _, err := w.client.CRDs.Get(w.t.Context(), w.crd.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the CRD is still there: %w", err)
		}
		return nil
	})
}

func (w *widgets) unanswered(err error) {
	w.t.Helper()
	if !apierrors.IsInternalError(err) || !consent.FromGuard(err) {
		w.t.Errorf("got %v, want a failure to call the guard", err)
	}
}

func TestWhileTheGuardIsDown(t *testing.T) {
	c := newCluster(t)
	c.enforce()()

	c.run("only what can do harm is refused", func(c *cluster) {
		w := c.newWidgets("harmless")
		converting := crdtest.WithWebhook(w.crd, "https://127.0.0.1:1/convert", nil)
		converting.Name, converting.Spec.Group = "widgets.injected.example.com", "injected.example.com"
		injected := &widgets{cluster: c, crd: converting}
		c.must(injected.apply(converting, metav1.PatchOptions{}))
		injected.patch(fmt.Sprintf(`{"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": %q}}}}}`, base64.StdEncoding.EncodeToString(c.Config.CAData)))
		w.patch(`{"metadata": {"labels": {"team": "books"}}, "spec": {"names": {"shortNames": ["wd"]}}}`)
		c.must(w.change(withBanner))

		w.unanswered(w.change(noBanner))
		w.unanswered(w.remove())
		injected.unanswered(injected.apply(crdtest.WithWebhook(converting, "https://127.0.0.1:2/convert", nil), metav1.PatchOptions{}))
		w.ship()
		w.unanswered(w.change(noBanner))
		w.unanswered(w.remove())
		c.davit(0, "guard", "allow", w.crd.Name, "--allow", "ValueDropped", "-y")
		c.must(w.apply(w.with(crdtest.Version("v1", withBanner), crdtest.Version("v2*", withBanner)), metav1.PatchOptions{}))
		_, err := c.client.CRDs.Patch(c.t.Context(), w.crd.Name, types.MergePatchType, []byte(`{"metadata": {"annotations": null}}`), metav1.PatchOptions{})
		c.must(err)
		_, err = c.client.CRDs.Patch(c.t.Context(), w.crd.Name, types.MergePatchType, []byte(`{"status": {"storedVersions": ["v2"]}}`), metav1.PatchOptions{}, "status")
		w.unanswered(err)
		c.says(c.davit(3, "doctor"), "GuardDown")
		c.says(c.davit(3, "guard", "status", "-o", "json"), `"healthy": false`, `"answers": false`)
	})

	c.run("consent works", func(c *cluster) {
		w := c.newWidgets("consented", "corner")
		c.davit(0, "guard", "allow", w.crd.Name, "--allow", "ValueDropped", "--backup", filepath.Join(c.t.TempDir(), "saved.jsonl"), "-y")
		w.unanswered(w.remove())
		c.must(w.change(noBanner))
	})

	c.run("the manual's steps for an emergency work as written", func(c *cluster) {
		kubectl := testkit.Kubectl(c.t)
		w := c.newWidgets("emergency", "corner")
		page, err := os.ReadFile("../../docs/guard.md")
		c.must(err)
		script := regexp.MustCompile("(?s)## In an emergency.*?```sh\n(.*?)```").FindSubmatch(page)[1]
		steps := exec.CommandContext(c.t.Context(), "sh", "-ec", strings.ReplaceAll(string(script), "shops.example.davit.dev", w.crd.Name))
		steps.Dir = c.t.TempDir()
		steps.Env = []string{"PATH=" + filepath.Dir(kubectl) + ":" + os.Getenv("PATH"), "KUBECONFIG=" + c.Kubeconfig, "HOME=" + steps.Dir}
		if output, err := steps.CombinedOutput(); err != nil {
			c.t.Fatalf("%v\n%s", err, output)
		}
		files, _ := filepath.Glob(filepath.Join(steps.Dir, w.crd.Name+"*.yaml"))
		if saved, _ := os.ReadFile(strings.Join(files, "")); !strings.Contains(string(saved), secret) {
			c.t.Errorf("it saved:\n%s", saved)
		}
		if _, inForce := consent.Of(w.live(), time.Now()); !inForce {
			c.t.Errorf("a guard that is up would not honour %v", w.live().Annotations)
		}
		c.must(w.change(noBanner))
	})
}

func TestThePolicyAloneGuardsDeletions(t *testing.T) {
	c := newCluster(t)
	w := c.newWidgets("policy", "corner")
	c.davit(0, "guard", "install", "--policy-only", "--mode", "warn", "-y")
	c.must(w.remove(metav1.DryRunAll))
	c.says(w.warnings, "CRDHasObjects")
	c.davit(0, "guard", "install", "--policy-only", "--exempt", "policy.example.com", "-y")
	c.must(w.remove(metav1.DryRunAll))
	c.davit(0, "guard", "install", "--policy-only", "--exempt", "exempt.example.com", "-y")
	refusal := c.refused(w.remove(), "CRDHasObjects")
	c.refused(c.newWidgets("empty").remove(), "CRDHasObjects")
	c.must(c.newWidgets("exempt").remove())
	c.says(c.davit(0, "guard", "status", "-o", "json"), `"healthy": true`, `"policyOnly": true`)

	w.ship()
	c.refused(w.remove(), "CRDHasObjects")
	w.annotate(consentFor(w.live().UID, "CRDHasObjects", -time.Minute))
	// The API server reads its Leases a moment after it has the policy.
	testkit.Eventually(t, func() error {
		if err := w.remove(metav1.DryRunAll); err == nil || !strings.Contains(err.Error(), "expired") {
			return fmt.Errorf("with a consent that has expired: %w", err)
		}
		return nil
	})
	c.follow(refusal)
	c.must(w.remove())

	own := c.newWidgets("own", "corner")
	c.davit(0, "crd", "delete", own.crd.Name, "--backup", filepath.Join(t.TempDir(), "saved.jsonl"), "-y")

	c.must(c.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(t.Context(), "expiry.guard.davit.dev", metav1.DeleteOptions{}))
	c.says(c.davit(3, "guard", "status"), "GuardAltered", "expiry.guard.davit.dev is missing")
	c.davit(0, "guard", "install", "--policy-only", "-y")
	c.davit(0, "guard", "status")
}

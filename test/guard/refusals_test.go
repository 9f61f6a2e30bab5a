package guard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestWhatIsRefused(t *testing.T) {
	c := newCluster(t)
	c.startGuard(c.Config, guard.Options{Mode: guard.Enforce, Exempt: []string{"exempt.example.com"}})

	c.run("an update that harms an object, whoever asks", func(c *cluster) {
		w := c.newWidgets("update", "corner")
		c.refused(w.change(noBanner), "ValueDropped: Widget default/corner would lose .spec.banner", "davit guard allow "+w.crd.Name+" --allow ValueDropped --backup FILE")
		c.refused(w.change(noBanner, metav1.DryRunAll), "ValueDropped")
		c.refused(w.apply(w.with(crdtest.Version("v1*", noBanner)), metav1.PatchOptions{FieldManager: "davit"}), "ValueDropped")
		c.refused(w.change(smallerSize), "ObjectInvalid: Widget default/corner", ".spec.size")
		c.refused(w.apply(w.with(crdtest.Version("v1-", withBanner), crdtest.Version("v2*", noBanner)), metav1.PatchOptions{}), "ValueDropped")
		for _, rule := range []string{"{rule: self == 'x', messageExpression: self}", "{rule: 'duration(self) > duration(\"1s\")'}", "{rule: 'int(self) > 0'}"} {
			c.refused(w.change("properties: {size: {type: integer}, banner: {type: string, x-kubernetes-validations: ["+rule+"]}}"), "ObjectInvalid")
		}
		c.refused(w.change("properties: {size: {type: integer}, banner: {type: string, format: uuid}}"), "ObjectInvalid")
		w.keepsBanner("corner")

		w.store("corner", "{size: 2}")
		c.must(w.change(noBanner))
		c.says(w.warnings, "FieldRemoved: "+w.crd.Name+": no stored object is harmed")
	})

	c.run("an embedded resource's apiVersion is not quoted", func(c *cluster) {
		const inner = "properties: {inner: {type: object, x-kubernetes-preserve-unknown-fields: true%s}}"
		w := c.newWidgets("embedded")
		c.must(w.change(fmt.Sprintf(inner, "")))
		testkit.Eventually(c.t, func() error {
			_, err := w.objects().Create(c.t.Context(), crdtest.Widget(w.crd, "v1", "corner", "{inner: {kind: A, apiVersion: a/b/"+secret+"}}"),
				metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
			return err
		})
		c.refused(w.change(fmt.Sprintf(inner, ", x-kubernetes-embedded-resource: true")), "ObjectInvalid", ".spec.inner.apiVersion")
	})

	c.run("a newest version that prunes with no field removed", func(c *cluster) {
		const open = "properties: {size: {type: integer}, banner: {type: string}, inner: {type: object, %s}}"
		w := c.newWidgets("newest")
		stored := crdtest.Version("v1*", fmt.Sprintf(open, "x-kubernetes-preserve-unknown-fields: true"))
		c.must(w.apply(w.with(stored), metav1.PatchOptions{}))
		testkit.Eventually(c.t, func() error {
			_, err := w.objects().Create(c.t.Context(), crdtest.Widget(w.crd, "v1", "corner", "{inner: {k: {a: b}}}"), metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
			return err
		})
		c.refused(w.apply(w.with(stored, crdtest.Version("v2", fmt.Sprintf(open, "additionalProperties: true"))), metav1.PatchOptions{}), "FieldNotCarried", ".spec.inner")
	})

	c.run("a deletion", func(c *cluster) {
		w := c.newWidgets("deletion", "a", "b", "c", "d")
		c.refused(w.remove(), "CRDHasObjects: every Widget would be deleted with it: default/a, default/b, default/c and 1 more")
		c.refused(w.remove(metav1.DryRunAll), "CRDHasObjects")
		c.refused(c.client.CRDs.DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name=" + w.crd.Name}), "CRDHasObjects")
		w.keepsBanner("a")

		// Objects that only await a finalizer are no reason to keep their CRD.
		_, err := w.objects().Patch(c.t.Context(), "a", types.MergePatchType, []byte(`{"metadata": {"finalizers": ["example.com/slow"]}}`), metav1.PatchOptions{})
		c.must(err)
		c.must(w.objects().DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		c.must(w.remove())
	})

	c.run("an empty CRD that owns another's object", func(c *cluster) {
		empty, w := c.newWidgets("empty"), c.newWidgets("dependent", "corner")
		_, err := w.objects().Patch(c.t.Context(), "corner", types.MergePatchType, fmt.Appendf(nil,
			`{"metadata": {"ownerReferences": [{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "name": %q, "uid": %q}]}}`, empty.crd.Name, empty.live().UID), metav1.PatchOptions{})
		c.must(err)
		c.refused(empty.remove(), "CRDHasObjects", "Widget/default/corner")

		between, err := c.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(c.t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "between", OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: empty.crd.Name, UID: empty.live().UID},
			{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: w.crd.Name, UID: w.live().UID},
		}}}, metav1.CreateOptions{})
		c.must(err)
		_, err = w.objects().Patch(c.t.Context(), "corner", types.MergePatchType,
			fmt.Appendf(nil, `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "between", "uid": %q}]}}`, between.UID), metav1.PatchOptions{})
		c.must(err)
		c.refused(empty.remove(), "CRDHasObjects", "Widget/default/corner")
		c.refused(c.client.CRDs.Delete(c.t.Context(), empty.crd.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}), "CRDHasObjects")
	})

	c.run("a kind that is not served may be owned", func(c *cluster) {
		hidden := c.newWidgets("unserved")
		c.must(hidden.apply(versions.WithServed(hidden.with(crdtest.Version("v1*", "")), "v1", false), metav1.PatchOptions{}))
		testkit.Eventually(c.t, func() error {
			c.client.Forget()
			unseen, err := objects.EachOwned(c.t.Context(), c.client, func(objects.Owned) {})
			if err == nil && !slices.Contains(unseen, hidden.crd.Name) {
				return fmt.Errorf("the kinds that are not seen are %v", unseen)
			}
			return err
		})
	})

	c.run("an empty CRD that owns a Secret", func(c *cluster) {
		empty := c.newWidgets("keeper")
		_, err := c.Client.CoreV1().Secrets(metav1.NamespaceDefault).Create(c.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key", OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: empty.crd.Name, UID: empty.live().UID},
		}}}, metav1.CreateOptions{})
		c.must(err)
		c.refused(empty.remove(), "CRDHasObjects", "Secret/default/key")
		c.says(c.davit(3, "guard", "allow", empty.crd.Name, "--allow", "CRDHasObjects", "-y"), "BackupRequired")
	})

	c.run("a consent to a deletion saves what goes along", func(c *cluster) {
		parents, children := c.newWidgets("parent", "corner"), c.newWidgets("child", "junior")
		parent, err := parents.objects().Get(c.t.Context(), "corner", metav1.GetOptions{})
		c.must(err)
		_, err = children.objects().Patch(c.t.Context(), "junior", types.MergePatchType, fmt.Appendf(nil,
			`{"metadata": {"ownerReferences": [{"apiVersion": %q, "kind": "Widget", "name": "corner", "uid": %q}]}}`, parent.GetAPIVersion(), parent.GetUID()), metav1.PatchOptions{})
		c.must(err)
		c.says(c.davit(3, "guard", "allow", parents.crd.Name, "--allow", "CRDHasObjects", "--allow", "ObjectsUnreadable", "-y"), "BackupRequired")
		file := filepath.Join(c.t.TempDir(), "saved.jsonl")
		c.says(c.davit(0, "guard", "allow", parents.crd.Name, "--allow", "CRDHasObjects", "--backup", file, "-y"), "default/junior")
		if saved, _ := os.ReadFile(file); !strings.Contains(string(saved), `"name":"junior"`) {
			c.t.Errorf("it saved:\n%s", saved)
		}
	})

	c.run("the garbage collector", func(c *cluster) {
		c.NeedControllers(c.t)
		w := c.newWidgets("owned", "corner")
		owner, err := c.Client.CoreV1().Namespaces().Create(c.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
		c.must(err)
		w.patch(`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": "owner", "uid": "` + string(owner.UID) + `"}]}}`)
		c.must(c.Client.CoreV1().Namespaces().Delete(c.t.Context(), owner.Name, metav1.DeleteOptions{}))
		if message := w.awaitEvent("ChangeRefused"); !strings.Contains(message, "CRDHasObjects") || strings.Contains(message, "corner") {
			c.t.Errorf("the event says %q", message)
		}
		w.keepsBanner("corner")
	})

	c.run("objects that cannot be read", func(c *cluster) {
		w := c.newWidgets("unread", "corner")
		converting := crdtest.WithWebhook(w.with(crdtest.Version("v1", withBanner), crdtest.Version("v2*", noBanner)), "https://127.0.0.1:1/convert", nil)
		c.must(w.apply(converting, metav1.PatchOptions{}))
		w.awaitUnreadable("v2")
		c.says(w.warnings, "ConversionUnchecked", "now converted by a webhook", "version v2 lacks .spec.banner")
		c.refused(w.apply(w.with(crdtest.Version("v1", withBanner), crdtest.Version("v2*", noBanner)), metav1.PatchOptions{}), "WebhookStillNeeded", ".spec.banner")
		narrower := crdtest.WithWebhook(w.with(crdtest.Version("v1", withBanner), crdtest.Version("v2*", "properties: {}")), "https://127.0.0.1:1/convert", nil)
		c.refused(w.apply(narrower, metav1.PatchOptions{}), "ObjectsUnreadable")
		c.says(c.davit(3, "guard", "allow", w.crd.Name, "--allow", "CRDHasObjects", "-y"), "BackupRequired", "--allow ObjectsUnreadable")
		c.follow(c.refused(w.remove(), "ObjectsUnreadable", "CRDHasObjects", "with no copy"))
		c.must(w.remove(metav1.DryRunAll))
	})

	c.run("dropping a conversion webhook", func(c *cluster) {
		// It halves the size on the way to v2, so the schemas tell nothing.
		converter := newConverter(c.t, func(to string, spec map[string]any) {
			if size, has := spec["size"].(float64); has {
				spec["size"] = map[string]float64{"v1": size * 2, "v2": size / 2}[to]
			}
		})
		w := c.newWidgets("converted", "corner")
		plain := w.with(crdtest.Version("v1", withBanner), crdtest.Version("v2*", withBanner))
		c.must(w.apply(crdtest.WithWebhook(plain, converter.URL, converter.ca), metav1.PatchOptions{}))
		c.says(w.warnings, "objects reach version v2 only if the conversion webhook works")
		w.awaitServed("v2")
		c.must(w.apply(crdtest.WithWebhook(plain, converter.URL+"/other", converter.ca), metav1.PatchOptions{}))
		c.says(w.warnings, "another server now converts")
		older := crdtest.WithWebhook(plain, converter.URL+"/other", converter.ca)
		older.Spec.Conversion.Webhook.ConversionReviewVersions = []string{"v1beta1", "v1"}
		c.must(w.apply(older, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}))
		c.says(w.warnings, "other versions of ConversionReview")
		c.must(w.apply(crdtest.WithWebhook(plain, converter.URL+"/other", nil), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}))
		c.says(w.warnings, "caBundle is removed")
		c.refused(w.apply(plain, metav1.PatchOptions{}), "WebhookStillNeeded", "Widget default/corner could read differently in v2", "davit crd migrate "+w.crd.Name)

		w.store("corner", "{banner: "+secret+"}")
		c.must(w.apply(plain, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}))
		w.store("corner", "{size: 2}")
		c.davit(0, "crd", "migrate", w.crd.Name, "-y")
		c.must(w.apply(plain, metav1.PatchOptions{}))
	})

	c.run("serving a version that lacks a stored field", func(c *cluster) {
		w := c.newWidgets("served", "corner")
		c.must(w.apply(w.with(crdtest.Version("v1*", withBanner), crdtest.Version("v2-", noBanner)), metav1.PatchOptions{}))
		c.refused(w.apply(w.with(crdtest.Version("v1*", withBanner), crdtest.Version("v2", noBanner)), metav1.PatchOptions{}),
			"FieldNotCarried: Widget default/corner, read as v1, would lose .spec.banner")
		c.must(w.apply(w.with(crdtest.Version("v1*", withBanner), crdtest.Version("v1beta1", noBanner)), metav1.PatchOptions{}))
		c.says(w.warnings, "FieldNotCarried", "would lose .spec.banner, which version v1beta1 does not keep")
	})

	c.run("a version that gives a schema to a free-form field", func(c *cluster) {
		const free = "properties: {free: {type: object, x-kubernetes-preserve-unknown-fields: true%s}}"
		w := c.newWidgets("free")
		c.must(w.change(fmt.Sprintf(free, "")))
		testkit.Eventually(c.t, func() error {
			_, err := w.objects().Create(c.t.Context(), crdtest.Widget(w.crd, "v1", "corner", "{free: {known: {other: "+secret+"}}}"),
				metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
			return err
		})
		typed := fmt.Sprintf(free, ", properties: {known: {type: object, properties: {size: {type: integer}}}}")
		c.refused(w.apply(w.with(crdtest.Version("v1*", fmt.Sprintf(free, "")), crdtest.Version("v2", typed)), metav1.PatchOptions{}), "FieldNotCarried", "would lose .spec.free.known.other")
	})

	c.run("trimming storedVersions is only warned of", func(c *cluster) {
		w := c.newWidgets("trimmed", "corner")
		c.must(w.apply(w.with(crdtest.Version("v1", withBanner), crdtest.Version("v2*", withBanner)), metav1.PatchOptions{}))
		w.awaitServed("v2")
		const trim, untrim = `{"status": {"storedVersions": ["v2"]}}`, `{"status": {"storedVersions": ["v1", "v2"]}}`
		w.annotate(consentFor(w.live().UID, "ObjectInvalid", time.Hour))
		w.patch(trim, "status")
		c.says(w.warnings, "MigrationUnseen", "Widget default/corner may still be stored in v1", `{"storedVersions":["v1","v2"]}`, "davit crd migrate")
		c.must(w.apply(w.with(crdtest.Version("v1-", noBanner), crdtest.Version("v2*", withBanner)), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}))
		c.says(w.warnings, "any object that is still stored in v1 loses .spec.banner")
		w.patch(untrim, "status")
		w.store("corner", "{size: 3}")
		if w.patch(trim, "status"); w.warnings != "" {
			c.t.Errorf("after every object was written again: %s", w.warnings)
		}
	})

	c.run("an exempt group", func(c *cluster) {
		w := c.newWidgets("exempt", "corner")
		c.must(w.change(noBanner))
		c.must(w.remove())
	})
}

func (w *widgets) awaitServed(version string) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		_, err := w.client.In(versions.Resource(w.crd, version), "").List(w.t.Context(), metav1.ListOptions{})
		return err
	})
}

func (w *widgets) awaitUnreadable(version string) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		_, err := w.client.In(versions.Resource(w.crd, version), metav1.NamespaceDefault).Get(w.t.Context(), "corner", metav1.GetOptions{})
		if err == nil || !strings.Contains(err.Error(), "conversion webhook") {
			return fmt.Errorf("a read gives: %w", err)
		}
		return nil
	})
}

func TestWarnModeRefusesNothing(t *testing.T) {
	c := newCluster(t)
	stop := c.startGuard(c.Config, guard.Options{Mode: guard.Warn})
	w := c.newWidgets("warned", "corner")
	c.must(w.change(smallerSize))
	c.says(w.warnings, "would be refused: ObjectInvalid")
	c.says(w.awaitEvent("ChangeWouldBeRefused"), "UPDATE by admin: ObjectInvalid")
	c.must(w.remove(metav1.DryRunAll))
	c.says(w.warnings, "would be refused: CRDHasObjects")
	c.says(c.davit(3, "doctor"), "GuardOnlyWarns", "--mode enforce")
	c.says(c.davit(0, "guard", "status", "-o", "json"), `"healthy": false`, `"mode": "warn"`, `"answers": true`)

	stop()
	c.says(c.davit(3, "doctor"), "GuardDown")
	c.must(w.change(noBanner))

	c.enforce()
	c.refused(w.remove(), "CRDHasObjects")
	if report := c.davit(0, "doctor"); strings.Contains(report, "Guard") {
		t.Errorf("doctor says: %s", report)
	}
}

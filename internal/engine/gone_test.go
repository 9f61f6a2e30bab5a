package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/testkit"
)

// A killed uninstall leaves a CRD that is being deleted, and that may go at any moment of the next.
func TestAnUninstallOutlivesItsCRD(t *testing.T) {
	for name, options := range map[string]plan.Options{
		"deleting it":   {DeleteCRDs: true},
		"with a backup": {DeleteCRDs: true, Backup: filepath.Join(t.TempDir(), "widgets.backup")},
		"detaching it":  {},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			const conversion = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: $NS, name: web}}}},"
			w.install(w.release("1", crd(conversion, version("v1", true, "size")), "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 443}]}}"))
			change := w.planUninstall(w.id(), options)
			w.crd().delete()
			w.awaitNoCRD()
			w.apply(change)
			w.at("/v1/services", "web").wantGone()
		})
	}
}

func TestAnObjectCreatedAfterTheBackupIsSavedBeforeItLosesAValue(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size", "colour"))))
	w.widget("v1").apply("user", widget("v1", "colour: red"))
	options := allow(check.ValueDropped)
	options.Backup = filepath.Join(t.TempDir(), "widgets.backup")
	_, err := w.engine.Apply(t.Context(), w.plan(w.release("2", crd("", version("v1", true, "size"))), options), engine.ApplyOptions{
		Timeout: testkit.Timeout,
		Report: func(e progress.Event) {
			if strings.HasPrefix(e.Message, "backup written") {
				w.at("$NS.test/v1/widgets", "late").apply("user", strings.Replace(widget("v1", "colour: blue"), "name: one", "name: late", 1))
			}
		},
	})
	w.check(err)
	saved := string(must(os.ReadFile(options.Backup))(t))
	for _, want := range []string{`"colour":"red"`, `"colour":"blue"`, `{"end":{"crds":1,"objects":2}}`} {
		if !strings.Contains(saved, want) {
			t.Errorf("the backup lacks %s: %s", want, saved)
		}
	}
}

func TestConsentToDeleteACRDIsNotForItsSuccessor(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", crd("", version("v1", true, "size")))
	w.install(rel)
	options := allow(removal.CRDHasObjects)
	options.DeleteCRDs = true
	change := w.planUninstall(w.id(), options)
	w.crd().delete()
	w.awaitNoCRD()
	w.install(rel)
	w.widget("v1").apply("user", widget("v1", "size: large"))

	_, err := w.engine.Apply(t.Context(), change, engine.ApplyOptions{Timeout: testkit.Timeout})
	w.says(err, "created again")
	w.widget("v1").want("spec.size", "large")
}

func (w *world) awaitNoCRD() {
	testkit.Eventually(w.t, func() error {
		if w.crd().get() != nil {
			return os.ErrExist
		}
		return nil
	})
}

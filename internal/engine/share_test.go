package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestOnlyIdenticalContentIsShared(t *testing.T) {
	w := newWorld(t)
	of := func(name, pkg, version, data string) *release.Release {
		return named(w.release(version, configMap("shared", data)), name, pkg)
	}
	first, stranger := of("app", "app", "1.0.0", "for: all"), of("stranger", "stranger", "9.0.0", "for: all")
	w.install(first)
	twin := of("twin", "app", "2.0.0", "for: twin")
	w.refused(w.plan(twin), plan.SharedObjectDiffers, "$NS/app", "data.for")
	w.wantRows(w.install(stranger), "share ConfigMap")
	w.settled(first)
	w.settled(stranger)
	w.refused(w.plan(of("app", "app", "1.1.0", "for: me")), plan.OwnedByOther, "$NS/stranger")

	w.wantRows(w.apply(w.planUninstall(first.ID)), "keep ConfigMap")
	w.settled(stranger)
	w.apply(w.planUninstall(stranger.ID))
	w.configMap("shared").wantGone()

	// An install whose shared object says something else is not healthy.
	w.install(first)
	w.install(twin, allow(plan.SharedObjectDiffers))
	if status := must(w.engine.Status(t.Context(), first.ID))(t); status.Ready() || !strings.Contains(status.Objects[0].Message, "twin") {
		t.Errorf("status = %+v", status.Objects[0])
	}
	w.apply(w.planUninstall(twin.ID))
	if !must(w.engine.Status(t.Context(), first.ID))(t).Drifted() {
		t.Error("what the other install left is not seen as drift")
	}
}

func TestOfTwoRunsThatRaceTheNewerCRDWins(t *testing.T) {
	for _, order := range [][]int{{0, 1}, {1, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			w := newWorld(t)
			plans := []*engine.Change{
				w.plan(named(w.release("1.0.0", crd("", version("v1", true, "size"))), "older", "app")),
				w.plan(named(w.release("1.1.0", crd("", version("v1", true, "size", "lid"))), "newer", "app")),
			}
			for _, i := range order {
				w.apply(plans[i])
			}
			if got := w.crd().field("spec.versions"); !strings.Contains(got, "lid") {
				t.Errorf("the CRD is the older one: %s", got)
			}
		})
	}
}

func TestAProbablyWrongSourceBlocks(t *testing.T) {
	w := newWorld(t)
	w.refused(w.plan(w.release("1")), plan.SourceSuspect, "no object")
	keys := w.release("1", configMap("keys", ""))
	keys.Origin.Format = release.FormatStack
	w.install(keys)
	w.refused(w.plan(w.release("2")), plan.SourceSuspect)
	w.refused(w.plan(w.release("2", configMap("metrics", ""))), plan.SourceSuspect, "ConfigMap/$NS/keys", "--name")

	stray := named(w.release("1", configMap("keys", "")), "stray", "app")
	stray.Origin.Format = release.FormatStack
	w.refused(w.plan(stray), plan.InstalledTwice, "$NS/app")
	w.wantRows(w.install(w.release("2", configMap("metrics", "")), allow(plan.SourceSuspect)), "create ConfigMap", "delete ConfigMap")
}

func TestTheHolderOfAPortGoesFirst(t *testing.T) {
	w := newWorld(t)
	service := func(name, spec string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {%s}}", name, spec)
	}
	// Ports this low are never handed out at random.
	const fixed = "type: NodePort, ports: [{port: 80, nodePort: 30017}]"
	w.install(w.release("1", service("before", fixed)))
	w.wantRows(w.install(w.release("2", service("after", fixed))), "delete Service", "create Service")
	w.wantRows(w.install(w.release("3", service("third", fixed), service("after", "ports: [{port: 80}]"))), "update Service", "create Service")
	w.at("/v1/services", "third").want("spec.type", "NodePort")
}

func TestADeadWebhookThatIsRemovedGoesFirst(t *testing.T) {
	webhook := func(name string) string {
		return fmt.Sprintf(`{name: %s.$NS.test, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 1, clientConfig: {service: {namespace: $NS, name: none}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}, rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]}`, name)
	}
	configuration := func(webhooks string) string {
		return "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [" + webhooks + "]}"
	}
	for name, rest := range map[string][]string{"whole": nil, "one entry": {configuration("")}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.install(w.release("1", configMap("c", "v: one"), configuration(webhook("dead"))))
			next := w.release("2", slices.Concat([]string{configMap("c", "v: two")}, rest)...)
			testkit.Eventually(t, func() error {
				if !w.plan(w.release("2", configMap("c", "v: two"), configuration(webhook("dead")))).Findings.Has(plan.NotPreviewed) {
					return errors.New("the webhook is not called yet")
				}
				return nil
			})
			if change := w.install(next); len(change.Findings) > 0 || change.Plans[0].Changes[0].Kind != "ValidatingWebhookConfiguration" {
				t.Errorf("plan = %v, findings = %v", rows(change), change.Findings)
			}
			w.configMap("c").want("data.v", "two")
		})
	}
}

func TestANewerCRDThatAnotherInstallLeftDoesNotBlockTheOlder(t *testing.T) {
	w := newWorld(t)
	older := func(data string) *release.Release {
		return w.release("1.0.0", crd("", version("v1", true, "size")), configMap("c", data))
	}
	w.install(older("a: b"))
	newer := named(w.release("1.1.0", crd("", version("v1", true, "size", "lid"))), "newer", "app")
	w.install(newer)
	w.widget("v1").apply("user", widget("v1", "lid: screwed"))
	w.apply(w.planUninstall(newer.ID))
	if change := w.install(older("a: c")); !change.Findings.Has(plan.NewerCRDKept) {
		t.Errorf("findings = %v", change.Findings)
	}
	w.widget("v1").want("spec.lid", "screwed")
}

func TestCRDsThatWereInstalledApartStayWhileTheirOperatorRuns(t *testing.T) {
	w := newWorld(t)
	crds := named(w.release("1.0.0", crd("", version("v1", true, "size"))), "crds", "app")
	crds.OnlyCRDs = true
	w.install(crds)
	w.install(w.release("1.0.0", anchor))
	w.refused(w.planUninstall(crds.ID, plan.Options{DeleteCRDs: true}), plan.StillNeeded, "$NS/app")
}

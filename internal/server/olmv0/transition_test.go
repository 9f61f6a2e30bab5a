package olmv0

import (
	"fmt"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/testkit"
)

// OLM's own cases of CSV transitions are told in TestProgressAsPhases, TestHoldsAsPhases, TestWhichCSVIsInstalledNext,
// TestRequirements and TestWhoProvidesAnAPI. Here are those that need more than such a table.

func TestARuleThatNoRoleCanHoldFailsItsCSV(t *testing.T) {
	for rules, want := range map[string]string{
		"{verbs: ['*'], nonResourceURLs: [/osb]}":                   "",
		"{verbs: ['*'], resources: ['*'], nonResourceURLs: [/osb]}": "Failed/InvalidInstallStrategy",
		"{verbs: [], apiGroups: [''], resources: [pods]}":           "Failed/InvalidInstallStrategy",
	} {
		if got := verdict(model.Malformed(decode[csv](t, app1.with(func(o *operator) { o.clusterRules = rules }).csv()))); got != want {
			t.Errorf("%s: got %q, want %q", rules, got, want)
		}
	}
}

func TestAnAPIServiceHasOneOwnerInANamespace(t *testing.T) {
	const serves = "apiservicedefinitions: {owned: [{name: things, group: x.test, version: v1, kind: Thing}]},"
	w, csvs := worldOf(t, app1.with(func(o *operator) { o.spec = serves }), []string{"a "}, "a/app:Succeeded", "a/other:Pending")
	csvs[1].Spec.CustomResourceDefinitions.Owned = nil
	if first, second := verdict(w.Exclusion(csvs[0])), verdict(w.Exclusion(csvs[1])); first != "" || second != "Failed/OwnerConflict" {
		t.Errorf("got %q and %q", first, second)
	}
}

func TestACSVFollowsItsGroupAndItsCRDAndLeavesOtherDeploymentsAlone(t *testing.T) {
	n := newTenant(t)
	n.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: bystander}, spec: {selector: {matchLabels: {app: other}},
  template: {metadata: {labels: {app: other}}, spec: {containers: [{name: main, image: "other:never-ready"}]}}}}`)
	local := app1.with(func(o *operator) { o.modes = []string{"OwnNamespace"} })
	n.group(ownNamespace)
	n.prepare(local)
	n.apply(local.csv())
	n.phase("app.v1.0.0", "Succeeded")

	n.group("targetNamespaces: [$NS-other]")
	n.phase("app.v1.0.0", "Failed/UnsupportedOperatorGroup")
	n.apply("{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: next}, spec: {" + ownNamespace + "}}")
	n.phase("app.v1.0.0", "Failed/TooManyOperatorGroups")
	n.delete("OperatorGroup/main")
	n.phase("app.v1.0.0", "Succeeded")
	n.want(kindCSV+"/app.v1.0.0", `{.metadata.annotations.olm\.operatorGroup} `+history, "next …Failed/TooManyOperatorGroups Pending/RequirementsUnknown …")

	n.delete("CustomResourceDefinition/apps.$ID.test")
	n.phase("app.v1.0.0", "Pending/RequirementsNotMet")
	n.want(kindCSV+"/app.v1.0.0", history, "…Succeeded/InstallSucceeded Failed/RequirementsNotMet Pending/RequirementsNotMet ")

	n.delete(kindCSV + "/app.v1.0.0")
	n.awaitGone("Deployment/app")
	n.want("Deployment/bystander", "{.metadata.generation} {.metadata.labels}"+ownerNames, "1 ")
}

func TestADamagedCertificateOrHashIsMended(t *testing.T) {
	n := newTenant(t)
	n.install(app1.with(func(o *operator) { o.spec = admissionWebhook("app") }))
	const secret, junk = "Secret/app-service-cert", "anVuaw=="
	for _, damage := range []struct{ object, patch, field string }{
		{"Deployment/app", `{"spec": {"template": {"metadata": {"annotations": {"olmcahash": "@"}}}}}`, "{.spec.template.metadata.annotations.olmcahash}"},
		{secret, `{"metadata": {"annotations": {"olmcahash": "@"}}}`, "{.metadata.annotations.olmcahash}"},
		{secret, `{"data": {"olmCAKey": "@"}}`, "{.data.olmCAKey}"},
		{secret, `{"data": {"tls.crt": "@"}}`, `{.data.tls\.crt}`},
	} {
		n.patch(damage.object, strings.Replace(damage.patch, "@", junk, 1))
		testkit.Eventually(t, func() error {
			if n.get(damage.object, damage.field) == junk {
				return fmt.Errorf("%s of %s is still damaged", damage.field, damage.object)
			}
			return nil
		})
		n.await("Deployment/app", "{.spec.template.metadata.annotations.olmcahash}", n.get(secret, "{.metadata.annotations.olmcahash}"))
		n.await("ValidatingWebhookConfiguration?olm.owner.namespace=$NS", "{.items[*].webhooks[*].clientConfig.caBundle}", n.get(secret, "{.data.olmCAKey}"))
		n.phase("app.v1.0.0", "Succeeded")
	}
}

package olmv0_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/server/olmv0"
)

func TestTheCommandLineKnowsTheControllersInstalls(t *testing.T) {
	flags, upgraded := olmv0.WaitingUpgrade(t)
	run := func(line string, status int, words ...string) {
		t.Helper()
		var out strings.Builder
		got := cli.Run(t.Context(), slices.Concat(strings.Fields(line), flags), cli.Streams{In: strings.NewReader(""), Out: &out, Err: &out})
		text := strings.Join(strings.Fields(out.String()), " ")
		if got != status || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
			t.Errorf("davit %s: exit status %d, want %d and %q in:\n%s", line, got, status, words, out.String())
		}
	}
	run("list", 0, "MANAGED BY", "1.0.0 stable", "Subscription/app")
	run("status app", 0, "healthy", "Managed by: Subscription/app", "kubectl describe subscription.operators.coreos.com/app")
	run("upgrade app -y", 3, "DrivenElsewhere", "kubectl edit subscription.operators.coreos.com/app")
	run("uninstall app -y", 3, "kubectl delete subscription.operators.coreos.com/app clusterserviceversion.operators.coreos.com/app.v1.0.0")

	run("approve other -y", 1, "These have one: app")
	run("approve --dry-run", 0, "Upgrade app from 1.0.0 to 2.0.0", "update Deployment/")
	run("approve", 2, "Pass -y")
	run("approve app -y -o json", 0, `"status": "applied"`)
	upgraded()
	run("approve -y", 1, "no InstallPlan awaits approval")
	run("history app", 0, "1 1.0.0 install superseded", "2 2.0.0 upgrade deployed", "Subscription/app")
	run("rollback app -y", 3, "DrivenElsewhere")
}

func TestTheCommandLineTakesAnInstallOverWithItsPodsAndItsConfig(t *testing.T) {
	c := olmv0.InstallConfigured(t)
	upgrade := func(more ...string) string {
		t.Helper()
		var out strings.Builder
		args := slices.Concat([]string{"upgrade", "app", "-y"}, more, c.Flags)
		if status := cli.Run(t.Context(), args, cli.Streams{In: strings.NewReader(""), Out: &out, Err: &out}); status != 0 {
			t.Fatalf("davit %v: exit status %d:\n%s", args, status, out.String())
		}
		return out.String()
	}
	const pods = "{.metadata.uid} {.spec.template}"
	before := c.Get("Deployment/app", pods)
	c.Offer(false)
	upgrade("--allow", "DrivenElsewhere")
	c.Unsubscribe()
	if said := upgrade(); !strings.Contains(said, "No changes") {
		t.Errorf("the next upgrade has something to do:\n%s", said)
	}
	if after := c.Get("Deployment/app", pods); after != before {
		t.Errorf("the Deployment was\n%s\nand is\n%s", before, after)
	}
	if got := c.Get("ValidatingWebhookConfiguration?olm.managed", "{.items[*].webhooks[*].namespaceSelector.matchExpressions[*].values[*]}"); !strings.Contains(got, c.Watched) {
		t.Errorf("no webhook selects %s by name, only %q", c.Watched, got)
	}

	c.Offer(true)
	upgrade()
	got := c.Get("Deployment/app", `{range .spec.template}{.spec.containers[0].image} {.spec.containers[0].env[*].value} {.spec.tolerations[*].tolerationSeconds} {.metadata.annotations.olm\.targetNamespaces}{end}`)
	if want := "app:2.0.0 high 30 " + c.Watched; got != want {
		t.Errorf("the next version runs with %q, want %q", got, want)
	}
}

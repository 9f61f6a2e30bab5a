package olmv0

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/davit-k8s/davit/internal/testcluster"
)

// Configured is a configured operator that watches another namespace, for a test of the command line.
type Configured struct {
	*tenant
	// Flags is kubectl's, and --catalog with a folder that Offer fills.
	Flags   []string
	Watched string
}

// InstallConfigured has a Subscription install app 1.0.0.
func InstallConfigured(t *testing.T) Configured {
	n := newTenant(t)
	c := Configured{tenant: n, Watched: n.neighbour().ns}
	c.Flags = []string{"--kubeconfig", testcluster.Get(t).Kubeconfig, "-n", n.ns, "--catalog", t.TempDir()}
	n.group("targetNamespaces: [" + c.Watched + "]")
	n.publish(hooked(app1))
	n.subscribe("app", "config: {env: [{name: LEVEL, value: high}], tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 30}]}")
	n.phase(app1.name(), "Succeeded")
	return c
}

// Offer puts version 1.0.0 in the folder, and 2.0.0 too if asked.
func (c Configured) Offer(newer bool) {
	operators := []operator{hooked(app1)}
	if newer {
		operators = append(operators, hooked(app2))
	}
	check(c.t, os.WriteFile(filepath.Join(c.Flags[len(c.Flags)-1], "catalog.json"), []byte(c.blobs(operators...)), 0o600))
}

// Unsubscribe deletes the Subscription, the CSV and the group.
func (c Configured) Unsubscribe() {
	c.delete("Subscription/app", kindCSV+"/"+app1.name(), "OperatorGroup/main")
	c.awaitGone(kindCSV+"/"+app1.name(), "OperatorCondition/"+app1.name())
}

// Get prints KIND/NAME through a JSONPath template.
func (c Configured) Get(object, template string) string { return c.get(object, template) }

// WaitingUpgrade has app 1.0.0 installed and 2.0.0 awaiting approval. It returns
// kubectl's flags for that namespace, and a function that waits for the upgrade.
func WaitingUpgrade(t *testing.T) (flags []string, upgraded func()) {
	n := newTenant(t)
	n.install(app1)
	n.subscribe("app", manual)
	n.publish(app1, app2)
	n.await(n.planOf("app", "app.v2.0.0"), planPhase, "RequiresApproval")
	return []string{"--kubeconfig", testcluster.Get(t).Kubeconfig, "-n", n.ns}, func() { n.phase("app.v2.0.0", "Succeeded") }
}

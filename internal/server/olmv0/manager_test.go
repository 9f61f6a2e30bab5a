package olmv0

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestOneReplicaLeadsAndAllAnswerProbes(t *testing.T) {
	n := newTenant(t)
	free := func() string {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
		defer listener.Close()
		return listener.Addr().String()
	}
	serves := func(url, words string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			response, err := http.Get("http://" + url)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || !strings.Contains(string(body), words) {
				return fmt.Errorf("%s answers %s, and lacks %q", url, response.Status, words)
			}
			return nil
		})
	}
	start := func() (m *controller.Manager, stop func()) {
		options := controller.Options{GlobalNamespace: n.ns, LeaderElection: true, ProbeAddress: free(), MetricsAddress: free()}
		m = must(controller.New(testcluster.Get(t).Config, options))(t)
		ctx, stop := context.WithCancel(t.Context())
		go func() { _ = m.Start(ctx) }()
		serves(options.ProbeAddress+"/healthz", "ok")
		serves(options.ProbeAddress+"/readyz", "ok")
		serves(options.MetricsAddress+"/metrics", "controller_runtime_reconcile_total")
		return m, stop
	}
	leads := func(m *controller.Manager) error {
		select {
		case <-m.Elected():
			return nil
		default:
			return fmt.Errorf("it does not lead")
		}
	}
	first, stopFirst := start()
	testkit.Eventually(t, func() error { return leads(first) })
	second, stopSecond := start()
	defer stopSecond()
	if leads(second) == nil {
		t.Error("both replicas lead")
	}
	stopFirst()
	testkit.Eventually(t, func() error { return leads(second) })
}

func TestAStandbyFinishesTheUpgradeOfALeaderThatIsKilled(t *testing.T) {
	onlyWithAll(t)
	n := soleTenant(t)
	rig.kill()
	defer startController(t)
	_, killLeader := startReplica(t, true)
	defer killLeader()
	n.install(hooked(app1))
	standby, killStandby := startReplica(t, true)
	defer killStandby()
	global := &tenant{t: t, ns: olm.DefaultGlobalNamespace}
	const lease, holder = "Lease/" + olm.Controller, "{.spec.holderIdentity}"
	leader := global.get(lease, holder)

	// The record says that the upgrade has begun, and the objects cannot follow.
	rig.faults.Store(n.ns, http.StatusServiceUnavailable)
	n.publish(hooked(app1), hooked(app2))
	n.phase("app.v1.0.0", "Replacing/BeingReplaced")
	select {
	case <-standby.Elected():
		t.Fatal("both replicas lead")
	default:
	}
	killLeader()
	global.want(lease, holder, leader)
	rig.faults.Delete(n.ns)

	n.phase("app.v2.0.0", "Succeeded")
	n.awaitGone(kindCSV + "/app.v1.0.0")
	n.want("Deployment/app", podImage+" "+ownerNames, "app:2.0.0 app.v2.0.0")
	n.await("InstallPlan?", "{.items[*].status.phase}", "Complete Complete")
	global.want(lease, "{.spec.leaseTransitions}", "1")
}

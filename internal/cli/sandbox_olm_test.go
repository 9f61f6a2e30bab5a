//go:build unix

package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/testkit"
)

func TestASandboxWithOLM(t *testing.T) {
	if _, err := exec.LookPath("kubectl"); err != nil || os.Getenv("DAVIT_TEST_ALL") == "" {
		t.Skip("is slow: set DAVIT_TEST_ALL=1, with kubectl on PATH")
	}
	u := newSandboxUser(t)
	t.Cleanup(func() {
		u.run(t, "davit sandbox down", 0)
		u.leftNothing(t)
	})
	const in = `eval "$(davit sandbox env)"; export KUBECACHEDIR="$HOME/kubectl"; `
	u.run(t, "davit sandbox up --olm", 0, "olm/examples")
	if log := u.run(t, in+`cat "$(dirname "$KUBECONFIG")/serve.log"`, 0, "The sandbox is up"); strings.Contains(log, "serving certificate") {
		t.Errorf("in the foreground, its start would print:\n%s", log)
	}
	u.run(t, in+"kubectl get packagemanifests", 0, "bookshop", "Examples")
	await := func(command, pattern string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			cmd := exec.CommandContext(t.Context(), "sh", "-c", in+command)
			cmd.Env = u.env
			if output, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(pattern).Match(output) {
				return errors.Join(err, fmt.Errorf("%s does not match %s:\n%s", command, pattern, output))
			}
			return nil
		})
	}

	// A plan that cannot work says so to its approver.
	u.run(t, in+`kubectl create namespace several && kubectl apply -n several -f - <<END
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata: {name: several}
spec: {targetNamespaces: [several, default]}
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: ledger}
spec: {name: ledger, source: examples, sourceNamespace: olm, installPlanApproval: Manual}
END`, 0)
	await("davit approve -n several --dry-run", `Approving is not enough to install it:\n  \S`)
	u.run(t, in+"kubectl delete subscription ledger -n several", 0)

	u.run(t, in+`kubectl apply -f - <<END
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: bookshop, namespace: operators}
spec: {name: bookshop, source: examples, sourceNamespace: olm}
---
apiVersion: olm.operatorframework.io/v1
kind: ClusterCatalog
metadata: {name: missing}
spec: {source: {type: Image, image: {ref: "`+testkit.Registry(t)+`/missing:latest"}}}
---
apiVersion: olm.operatorframework.io/v1
kind: ClusterCatalog
metadata: {name: resting}
spec: {availabilityMode: Unavailable, source: {type: Image, image: {ref: "localhost/resting:latest"}}}
END`, 0)
	await("kubectl get csv -n operators", `bookshop\.v.* Succeeded`)
	await("davit list -n operators", `bookshop .*Subscription/bookshop`)
	await("davit olm status", `(?s)Health: +healthy.*Package: +davit-olm\n\n.*CatalogSource +olm +examples +READY.*ClusterCatalog .*missing +TRANSIENT_FAILURE +\S.*resting +UNAVAILABLE`)
	await("davit olm status -o json", `(?s)"ready": true.*"kind": "ClusterCatalog"`)

	// Under either name, the uninstall leaves no finalizer that nothing would clear.
	for _, command := range []string{"davit olm uninstall", "davit uninstall olm -n olm"} {
		u.run(t, in+command+" --dry-run", 0, "FinalizerCleared", "OperatorLeftRunning")
	}

	// The operators run on, and belong to their CSVs: deleting OLM's CRDs would take them along.
	u.run(t, in+"davit uninstall olm -n olm -y", 0, "Cleared the finalizer")
	// As if it had been killed before its last step.
	u.run(t, in+`kubectl patch csv/bookshop.v2.0.0 -n operators --type merge -p '{"metadata":{"finalizers":["operators.coreos.com/csv-cleanup"]}}'`, 0)
	u.run(t, in+"davit uninstall olm -n olm -y", 0, "Cleared the finalizer")
	if said := u.run(t, in+"davit doctor --no-catalogs; true", 0, "problem"); strings.Contains(said, "crd delete clusterserviceversions") {
		t.Errorf("doctor would delete the CRD of CSVs that are in use:\n%s", said)
	}
}

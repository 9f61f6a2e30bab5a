package olmv0

import (
	"errors"
	"testing"

	"github.com/davit-k8s/davit/internal/server/catalogs"
)

func TestAHoldStaysWhileACatalogIsUnread(t *testing.T) {
	n := newTenant(t)
	n.install(app1)
	n.catalog("other", catalogs.Source{Fault: errors.New("it is down")})
	n.says("app", "CatalogSourcesUnhealthy", "…/other is unhealthy…")

	// Its own catalog has no upgrade, so a pass that did not wait for the other would remove the hold and report none.
	n.patch("Subscription/app", `{"metadata": {"annotations": {"davit.dev/held-upgrade": "upstream had one"}}}`)
	n.says("app", conditionHeld, "UpgradeAwaitsApproval: …upstream had one…")

	n.publishAs("other", "", db1)
	n.says("app", conditionHeld, "")
	n.want("Subscription/app", "{.metadata.annotations}", "")
}

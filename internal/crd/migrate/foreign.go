package migrate

import (
	"context"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/remedy"
)

// ScanForeign is Scan for a change that another tool applies, and so with no migration first. It needs only the right to list the objects.
func ScanForeign(ctx context.Context, c *kube.Client, live, next *versions.CRD) (finding.List, error) {
	found, err := Scanner{Client: c, readOnly: true}.Scan(ctx, live, next)
	unconverted := Unconverted(live, next)
	if err != nil || len(unconverted) == 0 {
		return found, err
	}
	count, err := objects.Count(ctx, c, live)
	if count == 0 {
		return found, err
	}
	return append(found, unconverted...).Sorted(), nil
}

// Unconverted returns a finding for each stored version that loses the webhook which carries its fields into the storage version.
// It holds only if there are objects. No read shows which version an object is stored in.
func Unconverted(live, next *versions.CRD) finding.List {
	if !versions.HasWebhook(live) {
		return nil
	}
	var found finding.List
	target := versions.Storage(next)
	for _, stored := range versions.Stored(live) {
		judged := stored == versions.Storage(live) && versions.RouteOf(live, next) == versions.ByRelabel
		if lost := check.Gap(next, stored, target); len(lost) > 0 && !judged {
			migration := remedy.Davit("crd", "migrate", live.Name)
			if target != versions.Storage(live) && versions.Serves(live, target) {
				migration = migration.With(remedy.To.Is(target))
			}
			found = append(found, WebhookStillNeeded.On(objectOf(live), "objects may be stored in %s, and with no conversion webhook %s does not keep %s",
				stored, target, prose.Some(lost, 3)).As(finding.Blocking).WithFix("Migrate them while the webhook lives: %s", migration))
		}
	}
	return found
}

package migrate

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/remedy"
)

// ScanForeign is Scan for a change that another tool applies, and so with no migration first and no probe of a webhook after.
// It needs only the right to list the objects.
func ScanForeign(ctx context.Context, c *kube.Client, live, next *versions.CRD) (finding.List, error) {
	found, err := Scanner{Client: c, readOnly: true}.Scan(ctx, live, next)
	unchecked := slices.Concat(check.LeftToWebhook(live, next), check.Unlisted(live, next))
	if err != nil || len(unchecked) == 0 {
		return found, err
	}
	// Objects that cannot be counted may be there.
	if count, err := objects.Count(ctx, c, live); count == 0 && err == nil {
		return found, nil
	}
	for _, stored := range unconverted(live, next) {
		found = append(found, judgeUnconverted(ctx, c, live, next, stored)...)
	}
	return slices.Concat(found, unchecked).Sorted(), ctx.Err()
}

// ReadsObjects reports whether ScanForeign goes through all of a CRD's objects.
func ReadsObjects(live, next *versions.CRD) bool {
	return check.NeedsScan(live, next) || len(unconverted(live, next))+len(endedForms(live, next)) > 0
}

// unconverted returns the stored versions that a change leaves without the webhook which brings their objects into the storage version.
func unconverted(live, next *versions.CRD) []string {
	if !versions.HasWebhook(live) || versions.HasWebhook(next) {
		return nil
	}
	return slices.DeleteFunc(versions.Stored(live), func(name string) bool { return name == versions.Storage(next) })
}

// judgeUnconverted lets the webhook go if it changes no object, since no read shows which version an object is stored in.
// If the webhook cannot be asked, only the schemas tell.
func judgeUnconverted(ctx context.Context, c *kube.Client, live, next *versions.CRD, stored string) finding.List {
	target := versions.Storage(next)
	harm := ""
	if lost := check.Gap(next, stored, target); len(lost) > 0 {
		harm = target + " does not keep " + prose.Some(lost, 3)
	}
	if versions.Serves(live, stored) && versions.Serves(live, target) {
		switch changed, err := firstConverted(ctx, c, live, stored, target); {
		case changed != "":
			harm = live.Spec.Names.Kind + " " + changed + " could read differently in " + target
		case err == nil:
			harm = ""
		}
	}
	if harm == "" {
		return nil
	}
	migration := remedy.Davit("crd", "migrate", live.Name)
	if target != versions.Storage(live) && versions.Serves(live, target) {
		migration = migration.With(remedy.To.Is(target))
	}
	return finding.List{WebhookStillNeeded.On(objectOf(live), "objects may be stored in %s, and with no conversion webhook %s", stored, harm).As(finding.Blocking).
		Discreetly("objects may be stored in %s, and need the conversion webhook", stored).
		WithFix("Migrate them while the webhook lives: %s", migration)}
}

// firstConverted names an object whose content differs between two versions. Both lists come in the order of their names.
func firstConverted(ctx context.Context, c *kube.Client, crd *versions.CRD, from, to string) (string, error) {
	nextConverted, stop := iter.Pull2(objects.All(ctx, c, crd, to))
	defer stop()
	converted, err, more := nextConverted()
	for object, listErr := range objects.All(ctx, c, crd, from) {
		for listErr == nil && err == nil && more && objects.Name(converted) < objects.Name(object) {
			converted, err, more = nextConverted()
		}
		if listErr != nil || err != nil || !more {
			return "", cmp.Or(listErr, err)
		}
		// One that was written between the two reads is in the storage version.
		if converted.GetResourceVersion() == object.GetResourceVersion() && !objects.SameContent(object, converted) {
			return objects.Name(object), nil
		}
	}
	return "", nil
}

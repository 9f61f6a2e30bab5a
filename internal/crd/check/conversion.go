package check

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// LeftToWebhook returns a warning for each way in which a change makes stored values depend on
// what a conversion webhook does. No schema tells that, and another tool does not probe it.
func LeftToWebhook(live, next *versions.CRD) finding.List {
	if !versions.HasWebhook(live) && !versions.HasWebhook(next) || len(next.Spec.Versions) == 1 {
		return nil
	}
	var causes []string
	switch {
	case !versions.HasWebhook(live):
		causes = append(causes, "objects are now converted by a webhook, and cannot be read in other versions unless it works")
	case !versions.HasWebhook(next):
		causes = append(causes, "objects are no longer converted, so each version shows the values as they are stored")
	case !reflect.DeepEqual(addressOf(live), addressOf(next)):
		causes = append(causes, "another server now converts the objects")
	case !slices.Equal(live.Spec.Conversion.Webhook.ConversionReviewVersions, next.Spec.Conversion.Webhook.ConversionReviewVersions):
		causes = append(causes, "the conversion webhook is now sent other versions of ConversionReview, and objects cannot be converted unless it speaks them")
	case len(live.Spec.Conversion.Webhook.ClientConfig.CABundle) > 0 && len(next.Spec.Conversion.Webhook.ClientConfig.CABundle) == 0:
		causes = append(causes, "the conversion webhook's caBundle is removed, so objects cannot be converted until it is injected again")
	}
	if versions.HasWebhook(next) {
		causes = append(causes, carriedByWebhook(live, next)...)
	}
	var found finding.List
	for _, cause := range causes {
		found = append(found, ConversionUnchecked.On(release.CRDRef(next.Name).String(), "%s", cause).As(finding.Warning).
			WithFix("Read the objects in each version before they are next written."))
	}
	return found
}

func addressOf(crd *versions.CRD) []any {
	config := crd.Spec.Conversion.Webhook.ClientConfig
	return []any{config.URL, config.Service}
}

// carriedByWebhook names the versions that objects newly pass through, or that clients are left with, and the stored fields that those lack.
func carriedByWebhook(live, next *versions.CRD) []string {
	var causes []string
	stored := versions.Storage(live)
	for _, to := range versions.Names(next) {
		stores := to == versions.Storage(next)
		opens := versions.Serves(next, to) && (!versions.Serves(live, to) || versions.Serves(live, stored) && !versions.Serves(next, stored))
		if to == stored || !stores && !opens {
			continue
		}
		cause := fmt.Sprintf("objects reach version %s only if the conversion webhook works", to)
		if missing := missingFields(schemaOf(live, stored), schemaOf(next, to)); len(missing) > 0 {
			slices.Sort(missing)
			cause = fmt.Sprintf("version %s lacks %s, which is lost unless the conversion webhook carries it", to, prose.Some(missing, 3))
		}
		causes = append(causes, cause)
	}
	return causes
}

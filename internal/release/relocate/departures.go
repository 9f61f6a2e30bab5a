package relocate

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Departures is how a Release would stop pulling from the mirrors of an earlier one.
type Departures struct {
	// Repositories would be pulled from their own registries.
	Repositories []string
	// PullSecrets would leave pods that still pull from where they did, and then have none.
	PullSecrets []string
}

// Departures compares a mirrored Release with the next one, to which r has been
// applied. A record stores images and no rules, so it goes by the images.
func (r Rules) Departures(before, next *release.Release) Departures {
	was, now := pullsOf(before), pullsOf(next)
	var known []string
	for _, p := range was {
		known = append(known, p.repositories...)
	}
	var d Departures
	for ref, p := range now {
		replaced := without(was[ref].repositories, p.repositories)
		for _, repository := range without(p.repositories, known) {
			if slices.ContainsFunc(r.Mirrors, func(m Mirror) bool { return Under(repository, m.Target) }) {
				continue
			}
			registry, path, _ := strings.Cut(repository, "/")
			atRegistry := func(other string) bool { return Under(other, registry) }
			hadCopy := slices.ContainsFunc(known, func(other string) bool { return strings.HasSuffix(other, "/"+path) })
			changesRegistry := len(replaced) > 0 && !slices.ContainsFunc(replaced, atRegistry)
			noRules := len(r.Mirrors) == 0 && !next.Mirrored
			if hadCopy || changesRegistry || noRules && !slices.ContainsFunc(known, atRegistry) {
				d.Repositories = append(d.Repositories, repository)
			}
		}
		if len(p.secrets) == 0 && len(replaced) < len(was[ref].repositories) {
			d.PullSecrets = append(d.PullSecrets, was[ref].secrets...)
		}
	}
	return Departures{Repositories: sortedSet(d.Repositories), PullSecrets: sortedSet(d.PullSecrets)}
}

// pulls is where one object's images come from, and with which logins.
type pulls struct{ repositories, secrets []string }

func pullsOf(rel *release.Release) map[release.Ref]pulls {
	all := map[release.Ref]pulls{}
	eachManifest(rel, func(object *unstructured.Unstructured) {
		var p pulls
		for _, m := range mentions(object) {
			if ref, err := name.ParseReference(m.image); err == nil && !m.incidental {
				p.repositories = append(p.repositories, ref.Context().Name())
			}
			for _, entry := range entries(m.pod["imagePullSecrets"]) {
				if secret, _ := entry["name"].(string); secret != "" {
					p.secrets = append(p.secrets, secret)
				}
			}
		}
		// A recorded manifest has its namespace filled in, and a rendered one may not.
		ref := release.RefOf(object)
		ref.Namespace = ""
		all[ref] = pulls{append(all[ref].repositories, p.repositories...), append(all[ref].secrets, p.secrets...)}
	})
	maps.DeleteFunc(all, func(_ release.Ref, p pulls) bool { return len(p.repositories) == 0 })
	return all
}

func without(all, others []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(others, item) })
}

func sortedSet(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}

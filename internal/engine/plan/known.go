package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Known is what has been read besides the objects themselves. Most decisions need none of it, so
// each says what it lacked, and is made again once that has been read.
type Known struct {
	// Priors is the install's manifests that may still be in force, oldest first. It is nil until it is read.
	Priors Manifests
	// History is every revision's manifests. It is nil until it is read.
	History Manifests
	// Sharers is the other installs that have some of its objects.
	Sharers map[release.ID]Sharer
	// Inventories is the other installs whose records list each object. It is nil until it is read.
	Inventories map[release.Ref][]release.ID
	// Autoscalers is by namespace.
	Autoscalers map[string]Autoscalers
	Claims      Listing
	// Users is the objects that may refer to what leaves the install.
	Users map[UserScope]Users
	// ValueStores is nil until it is read.
	ValueStores *ValueStores
}

// Manifests is what some revisions wanted of each object.
type Manifests map[release.Ref][]*unstructured.Unstructured

// ManifestsOf returns the objects and hooks of some Releases, as they were applied.
func ManifestsOf(cluster *release.Cluster, releases ...*release.Release) Manifests {
	all := Manifests{}
	for _, rel := range releases {
		for _, c := range NewTarget(rel, cluster, nil).Fitted.Components {
			for _, object := range c.Objects {
				if !object.External {
					all.add(object.Manifest)
				}
			}
			for _, hook := range c.Hooks {
				all.add(hook.Manifest)
			}
		}
	}
	return all
}

func (m Manifests) add(manifest *unstructured.Unstructured) {
	ref := release.RefOf(manifest)
	m[ref] = append(m[ref], manifest)
}

// Sharer is another install, as its latest revision has it.
type Sharer struct {
	// Info is nil if its record is lost or out of reach.
	Info *release.Info
	// Manifests is nil until Read is set, and after that if they are out of reach.
	Manifests Manifests
	Read      bool
}

// Lack is what a decision would have liked to know.
type Lack struct {
	Priors, History bool
	Inventories     bool
	// Sharers is those to read the record of, or if that is known, the manifests.
	Sharers []release.ID
	// Autoscalers and Claims are the namespaces in which to read those.
	Autoscalers, Claims []string
	Users               []UserScope
	ValueStores         bool
}

// Any reports whether anything is lacking.
func (l Lack) Any() bool {
	return l.Priors || l.History || l.Inventories || l.ValueStores || len(l.Sharers)+len(l.Autoscalers)+len(l.Claims)+len(l.Users) > 0
}

func (l *Lack) add(more Lack) {
	l.Priors, l.History = l.Priors || more.Priors, l.History || more.History
	l.Inventories, l.ValueStores = l.Inventories || more.Inventories, l.ValueStores || more.ValueStores
	l.Claims = append(l.Claims, minus(more.Claims, l.Claims)...)
	l.Users = append(l.Users, minus(more.Users, l.Users)...)
	l.Sharers = append(l.Sharers, minus(more.Sharers, l.Sharers)...)
	l.Autoscalers = append(l.Autoscalers, minus(more.Autoscalers, l.Autoscalers)...)
}

// Lacks returns what must be read before the draft can be trusted.
func (d *Draft) Lacks() Lack {
	lack := d.lack
	for o := range d.objects {
		lack.add(o.write.Lack)
	}
	for _, c := range d.components {
		for _, h := range c.hooks {
			lack.add(h.write.Lack)
			lack.add(h.cleanUp.Lack)
		}
	}
	for _, l := range d.leaving {
		lack.add(l.write.Lack)
	}
	return lack
}

// unrevised reports whether the install has had this very manifest since it last worked, and someone else has applied another.
func (o *object) unrevised() bool {
	priors, applied := o.By.Priors[o.Ref], release.MarkOf(o.live).Hash
	return len(priors) > 0 && applied != hashOf(o.given) && !slices.ContainsFunc(priors, func(prior *unstructured.Unstructured) bool { return hashOf(prior) != hashOf(o.given) })
}

// Knowing returns the claim with more to go by.
func (c *Claim) Knowing(known Known) *Claim {
	by, informed := *c.By, *c
	by.Known, informed.By = known, &by
	return &informed
}

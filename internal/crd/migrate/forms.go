package migrate

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Unfinished returns the finding for a CRD whose objects a run has begun to convert, if it is one.
func Unfinished(crd *versions.CRD) finding.List {
	from := versions.ConvertingFrom(crd)
	if from == "" {
		return nil
	}
	return finding.List{convert.Unfinished.On(objectOf(crd), "a run has begun to convert its objects from %s by rules, and has not finished", from).
		WithFix("Run the same command again, with its rules.").Or("Or leave the rest as they are with %s %s.", convert.Unfinished.Allow(crd.Name), remedy.Backup.Is("FILE"))}
}

// notUndone returns the finding for a change that has clients read converted values as they read the old ones.
func notUndone(live, next *versions.CRD) finding.List {
	left := versions.ConvertedFrom(live)
	if len(left) == 0 || versions.HasWebhook(live) || versions.HasWebhook(next) || !slices.Contains(left, versions.Storage(next)) && !slices.Contains(left, versions.FormOf(next)) {
		return nil
	}
	return finding.List{convert.NotUndone.On(objectOf(live), "rules have converted its objects, which would go back to the old form of %s with the values of the new", versions.Storage(next)).
		WithFix("Give %s rules from %s to %s.", remedy.Rules, versions.Storage(live), versions.Storage(next)).
		Or("Or go ahead with %s, restore the backup from before, and correct the objects that are newer than that.", convert.NotUndone.Allow(live.Name))}
}

// endedForms returns the versions that rules have converted from, and that a change stops serving. With them goes all that tells an object's form.
func endedForms(live, next *versions.CRD) []string {
	return slices.DeleteFunc(versions.ConvertedFrom(live), func(name string) bool {
		return versions.HasWebhook(live) || !versions.Serves(live, name) || versions.Serves(next, name)
	})
}

// earlierForms returns the served versions that other rules have converted from. A conversion would take an object in such a form for one in its own.
func earlierForms(c *convert.Stored) []string {
	return slices.DeleteFunc(versions.ConvertedFrom(c.Live), func(name string) bool {
		return versions.HasWebhook(c.Live) || !versions.Serves(c.Live, name) || name == c.From() || slices.Contains(c.Leaves(), name) ||
			slices.Contains(versions.ConvertedFrom(c.Live), c.From())
	})
}

// oldFormWritten returns the finding for the objects that have been written through such a version since.
func oldFormWritten(ctx context.Context, c *kube.Client, live *versions.CRD, ended []string) (finding.List, error) {
	if len(ended) == 0 {
		return nil, nil
	}
	var first []string
	count := 0
	for object, err := range objects.AllMeta(ctx, c, live) {
		if err != nil {
			return nil, err
		}
		if objects.MayBeWrittenIn(object, ended) {
			count, first = count+1, append(first, objects.Name(object))[:min(count+1, 3)]
		}
	}
	if count == 0 {
		return nil, nil
	}
	const cause = "%s: written through %s since rules converted the objects from it, and so perhaps in the old form"
	return finding.List{convert.OldFormWritten.On(objectOf(live), cause, live.Spec.Names.Kind+" "+prose.SomeOf(first, count), list(ended)).
		Discreetly(cause, prose.Count(count, "object"), list(ended)).
		WithFix("Run %s with rules from that version, which leave the others as they are.", remedy.Davit("crd", "migrate", live.Name).With(remedy.Rules.Is("RULES"), remedy.Backup.Is("FILE"))).
		Or("Or, if their values are right as they are, go ahead with %s.", convert.OldFormWritten.Allow(live.Name))}, nil
}

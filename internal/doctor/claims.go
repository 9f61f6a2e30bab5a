package doctor

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// claim is an operator or an install that owns a CRD.
type claim struct {
	ref release.Ref
	api API
	pkg string
	// csv is set for OLM v0.
	csv *csv
	// works means that it is installed and ready.
	works bool
}

func (e *exam) claimsOn(c *crd) []claim {
	var claims []claim
	for _, owner := range e.csvs {
		if slices.Contains(owner.Spec.CustomResourceDefinitions.Owned, named{c.Name}) && !e.leaving(owner) {
			claims = append(claims, claim{ref: owner.ref, api: V0, pkg: owner.pkg, csv: owner, works: owner.Status.Phase == v1alpha1.CSVPhaseSucceeded})
		}
	}
	if x := first(e.extensions, func(x *extension) bool { return x.Name == c.Labels[labelV1Owner] }); x != nil {
		claims = append(claims, claim{ref: x.ref, api: V1, pkg: x.Spec.Source.Catalog.PackageName, works: x.Status.Install.Bundle.Name != "" && setback(x.Status.Conditions) == nil})
	}
	mark := release.MarkOf(c)
	for _, i := range e.installs {
		if info := i.latest.Info; info.Manager == nil && !info.OnlyCRDs && mark.OwnedBy(i.Install) {
			claims = append(claims, claim{ref: i.ref(), pkg: info.Package, works: i.works()})
		}
	}
	return claims
}

// clash is false for installs that may share a CRD: those of one package that
// davit made, or that OLM v0 runs for different namespaces.
func (e *exam) clash(c *crd, a, b claim) bool {
	switch {
	case a.pkg != b.pkg:
		return true
	case a.api != b.api:
		return !e.sharedByDavit(c, a) || !e.sharedByDavit(c, b)
	case a.api == V0:
		return model.Overlap(e.reach(a.ref.Namespace), e.reach(b.ref.Namespace))
	}
	return false
}

func (e *exam) sharedByDavit(c *crd, by claim) bool {
	return by.api == "" || slices.ContainsFunc(e.installs, func(i *install) bool {
		return i.latest.Info.Manager != nil && i.latest.Info.Manager.Ref == by.ref && release.MarkOf(c).OwnedBy(i.Install)
	})
}

// reach is a namespace and those that its operators watch.
func (e *exam) reach(namespace string) []string {
	return append([]string{namespace}, e.targetsIn(namespace)...)
}

func (e *exam) checkClaims(c *crd) {
	claims := e.claimsOn(c)
	if len(claims) == 0 {
		e.checkLeftBehind(c)
	}
	for i, a := range claims {
		for _, b := range claims[i+1:] {
			if e.clash(c, a, b) {
				e.reportClash(c, a, b)
				return
			}
		}
	}
}

// reportClash never suggests deleting a ClusterExtension: upstream deletes its CRDs, and all their objects, with it.
func (e *exam) reportClash(c *crd, a, b claim) {
	describe := func(by claim) string {
		if by.api == "" {
			return by.ref.String() + " (davit)"
		}
		return by.ref.String() + " (OLM " + string(by.api) + ")"
	}
	f := e.report(CRDClaimedTwice, c.ref, cmp.Or(c.api(), a.api), "both %s and %s own it, so each may overwrite it and act on its objects", describe(a), describe(b))
	// Claims come with v0's first, and a CSV gives way to any other owner.
	keeper, loser := b, a
	if a.csv == nil || b.csv != nil && outranks(a, b) {
		keeper, loser = a, b
	}
	f.fix("Remove one of them.").namespace = loser.ref.Namespace
	if why := e.reliance(c, loser, keeper); why != "" {
		f.also("Removing %s is not advised, because %s.", loser.ref, why)
		return
	}
	removal := remove(loser.ref)
	if loser.csv == nil {
		removal = uninstall(release.ID{Namespace: loser.ref.Namespace, Name: loser.ref.Name})
	} else if s := e.subscriptionOf(loser.csv); s != nil {
		removal = remove(s.ref, loser.ref)
	}
	f.advise("Removing "+loser.ref.String(), "If "+loser.ref.String()+" goes, the CRD and its objects stay.", removal)
	if i := e.installFor(loser.ref); i != nil {
		f.given(removalOf(i.Install, kindCSV))
	}
}

// outranks reports whether the first of two CSVs stays: the one that works, else the older.
func outranks(a, b claim) bool {
	if a.works != b.works {
		return a.works
	}
	return model.ByAge(a.csv, b.csv) < 0
}

// reliance says what would be left with no operator if one of a CRD's two owners went. It is empty if nothing would.
func (e *exam) reliance(c *crd, loser, keeper claim) string {
	if !loser.works {
		return ""
	}
	if !keeper.works {
		return keeper.ref.String() + " does not work, so no operator would be left"
	}
	if c.converts() && c.Spec.Conversion.Webhook.ClientConfig.Service.Namespace == loser.ref.Namespace {
		return "it may serve the CRD's conversion webhook"
	}
	for _, other := range e.crds {
		if claims := e.claimsOn(other); len(claims) == 1 && claims[0] == loser {
			return "it is the only operator of " + other.Name
		}
	}
	return ""
}

func (e *exam) checkLeftBehind(c *crd) {
	mark := release.MarkOf(c)
	if len(mark.Owners) > 0 || !e.saw("", kindCSV, v1alpha1.SubscriptionKind, kindExtension) || e.wanted(c) {
		return
	}
	var former string
	switch operators := c.operators(); {
	case mark.LeftBy != "":
		former = "the install " + mark.LeftBy
	case c.Labels[labelV1Owner] != "":
		former = "ClusterExtension " + c.Labels[labelV1Owner]
	case len(operators) > 0:
		former = "the operator " + prose.Some(operators, namesShown)
	default:
		return
	}
	removal := command("davit", "crd", "delete", c.Name).previewedBy(func(ctx context.Context, p *Previewer) (finding.List, error) { return p.crdDeletion(ctx, c) })
	objects := "unknown"
	if c.state.Objects != nil {
		objects = strconv.Itoa(*c.state.Objects)
	}
	if objects != "0" {
		removal = removal.with(remedy.Backup.Is(c.Name + ".jsonl"))
	}
	e.report(CRDLeftBehind, c.ref, c.api(), "it came with %s, which is gone; objects: %s", former, objects).
		fix("Install that again, which adopts the CRD.").advise("Deleting it", "If nothing needs it or its objects, delete it.", removal)
}

// wanted reports whether an operator uses a CRD that none owns, or is about to own it.
func (e *exam) wanted(c *crd) bool {
	// Operators outlive OLM, and belong to its objects: deleting those would take them along.
	if c.Spec.Group == groupV0 && len(e.csvs) > 0 || c.Spec.Group == groupV1 && len(e.extensions) > 0 {
		return true
	}
	return slices.ContainsFunc(e.csvs, func(user *csv) bool {
		listed := user.Spec.CustomResourceDefinitions
		return slices.Contains(listed.Required, named{c.Name}) || slices.Contains(listed.Owned, named{c.Name})
	}) || slices.ContainsFunc(e.subscriptions, func(s *subscription) bool {
		return e.csvOf(s) == nil && slices.Contains(c.operators(), s.Spec.Name+"."+s.Namespace)
	})
}

package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// reviewExternal checks a CRD that someone else installs against the one that the Release came with.
func (d *Draft) reviewExternal(o *object) {
	if !o.IsCRD() {
		return
	}
	fix := remedy.Say("Install the CRDs of this release: the same command with %s and another %s.", remedy.OnlyCRDs, remedy.Name)
	if o.live == nil {
		d.note(CRDMissing.On(o.String(), "is not installed; the run waits for it").WithRemedy(fix))
		return
	}
	wanted, live := d.typed(o.Manifest), d.typed(o.live)
	if wanted == nil || live == nil {
		return
	}
	if missing := unserved(wanted, live); len(missing) > 0 {
		d.note(VersionNotServed.On(o.String(), "does not serve %s", prose.Some(missing, 3)).WithRemedy(fix))
	}
	if there, here := webhookOf(live), webhookOf(wanted); versions.HasWebhook(live) && there != here && here.Name != "" {
		d.note(ConversionElsewhere.On(o.String(), "its conversion webhook is not this install's %s", here).
			WithFix("Unless another install runs that webhook, install the CRDs with %s.", remedy.Namespace.Is(here.Namespace)))
	}
	for _, f := range check.Compare(wanted, live) {
		if f.Code == check.FieldRemoved {
			d.note(CRDMissing.On(o.String(), "the installed CRD is not this release's: %s", f.Cause).WithRemedy(fix))
		}
	}
}

// unserved returns the versions that wanted serves and live does not, but for
// those that an administrator has retired.
func unserved(wanted, live *versions.CRD) []string {
	wanted, _ = versions.ApplyOverrides(live, wanted)
	return slices.DeleteFunc(versions.Served(wanted), func(v string) bool { return versions.Serves(live, v) })
}

func (d *Draft) awaitExternal(l lane, c *component, o *object, follows after) after {
	if o.live != nil && c.judge.Of(o.live).Ready {
		return follows
	}
	wanted := d.typed(o.Manifest)
	return l.step(follows, Await{Place: o.Place, Judge: func(u *unstructured.Unstructured) ready.State {
		if u == nil {
			return ready.State{Message: "not installed; this install leaves its CRDs to someone else"}
		}
		if live, err := versions.FromUnstructured(u); err == nil && wanted != nil {
			if missing := unserved(wanted, live); len(missing) > 0 {
				return ready.State{Message: "does not serve " + prose.Some(missing, 3)}
			}
		}
		return c.judge.Of(u)
	}})
}

// webhookOf returns the Service that converts a CRD's objects, or the zero Ref.
func webhookOf(crd *versions.CRD) release.Ref {
	if !versions.HasWebhook(crd) || crd.Spec.Conversion.Webhook == nil || crd.Spec.Conversion.Webhook.ClientConfig == nil {
		return release.Ref{}
	}
	if service := crd.Spec.Conversion.Webhook.ClientConfig.Service; service != nil {
		return release.Ref{Kind: "Service", Namespace: service.Namespace, Name: service.Name}
	}
	return release.Ref{}
}

// trustExternal schedules the one write to someone else's CRD: the CA bundle of
// a conversion webhook that this install runs, which nobody else can know.
func (d *Draft) trustExternal(l lane, o *object, follows after) after {
	for _, issued := range d.plan.Certificates {
		if !slices.Contains(issued.Trusting, o.Ref) {
			continue
		}
		wanted := d.typed(o.Manifest)
		trust := Trust{Place: o.Place, CABundle: issued.CABundle, If: func(u *unstructured.Unstructured) bool {
			live, err := versions.FromUnstructured(u)
			return err == nil && wanted != nil && webhookOf(live) == webhookOf(wanted)
		}}
		if o.live == nil || trust.If(o.live) && certs.Trust(o.live.DeepCopy(), issued.CABundle) {
			l.show(Change{Action: Update, Ref: o.Ref, Note: "its CA bundle only"})
			follows = l.step(follows, trust)
		}
	}
	return follows
}

// guardExternal blocks an uninstall that takes the conversion webhook from a CRD that it cannot detach.
func (d *Draft) guardExternal(c release.Component) {
	for _, o := range c.Objects {
		ref := release.RefOf(o.Manifest)
		live := d.state.Live[ref]
		if !o.External || !ref.IsCRD() || live == nil || release.MarkOf(live).OwnedBy(d.plan.Install) {
			continue
		}
		if crd := d.typed(live); crd != nil && len(crd.Spec.Versions) > 1 && d.losesWebhook(crd) {
			d.note(webhookLost(ref, "whoever installed the CRD"))
		}
	}
}

func webhookLost(crd release.Ref, needer string) finding.Finding {
	return SharedWebhookLost.On(crd.String(), "its conversion webhook runs in this install, and %s still needs it", needer).
		WithFix("Leave it one version first, with: %s. Or allow this, and at once install an operator that runs the webhook.", remedy.Davit("crd", "retire", crd.Name, "VERSION"))
}

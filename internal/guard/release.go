package guard

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
)

//go:embed manifests
var manifests embed.FS

// Release renders the install. It needs no cluster, and contains no key: the guard makes its own.
func Release(o Options) (*release.Release, error) {
	o.Exempt = o.exemptGroups()
	components := []release.Component{{Name: "server"}, {Name: "webhooks", DependsOn: []string{"server"}}}
	switch {
	case o.PolicyOnly:
		components = []release.Component{{Name: "policy"}}
	case o.Image != "":
		components[1].Readiness = []release.ReadinessRule{{
			Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration", Ready: "webhooks.all(w, has(w.clientConfig.caBundle))",
		}}
	}
	for i := range components {
		var err error
		if components[i].Objects, err = o.render(components[i].Name + ".yaml"); err != nil {
			return nil, err
		}
	}
	return &release.Release{
		Info:       release.Info{ID: ID(), Package: Name, Version: o.Version, Origin: release.Origin{Format: release.FormatGuard, Location: o.Image}},
		Components: components,
	}, nil
}

func (o Options) exemptGroups() []string {
	return slices.Compact(slices.Sorted(slices.Values(o.Exempt)))
}

// ProbeAnswer is what the policy says to the probe. It has the settings, so that an earlier policy's answer does not pass for it.
func (o Options) ProbeAnswer() string {
	return fmt.Sprintf("the probe has reached the policy that exempts %v", o.exemptGroups())
}

// values is what the templates see.
type values struct {
	Options
	Annotations  map[string]string
	ConsentLabel string
	// The rest is CEL. Guarded is true of a CRD that is neither exempt nor being deleted already.
	Guarded, Consented, Checked, Expiry string
	Refusal                             string
}

func (o Options) render(file string) ([]release.Object, error) {
	v := values{
		Options: o, ConsentLabel: consent.Label, Annotations: map[string]string{modeAnnotation: string(o.Mode)},
		Guarded:   "!has(oldObject.metadata.deletionTimestamp)",
		Consented: consent.GivenCEL(removal.CRDHasObjects), Checked: consent.CheckedCEL(), Expiry: consent.ExpiryCEL(),
		Refusal: fmt.Sprintf("'%s: deleting CRD ' + oldObject.metadata.name + ' deletes any objects that it has. To save them and go ahead within an hour: %s'",
			removal.CRDHasObjects, strings.Replace(Allowing("CRD", removal.CRDHasObjects).String(), " CRD ", " ' + oldObject.metadata.name + ' ", 1)),
	}
	if len(o.Exempt) > 0 {
		v.Annotations[exemptAnnotation] = strings.Join(o.Exempt, ",")
		v.Guarded += fmt.Sprintf(" && !(oldObject.spec.group in ['%s'])", strings.Join(o.Exempt, "', '"))
	}
	t, err := template.New(file).Funcs(template.FuncMap{"json": asJSON}).ParseFS(manifests, "manifests/"+file)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := t.Execute(&text, v); err != nil {
		return nil, err
	}
	objects, err := manifest.ParseObjects(file, text.Bytes())
	for _, object := range objects {
		if isAdmission(object) {
			addChecksum(object)
		}
	}
	return release.ObjectsOf(objects...), err
}

func asJSON(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}

// Bridge returns a Release that has both the policy and the webhooks, if next has only the one that last lacks. It is nil otherwise.
// What is pruned goes before what is applied, so a direct change would leave the cluster unguarded for a moment.
func Bridge(last, next *release.Release) *release.Release {
	if slices.ContainsFunc(last.Components, func(c release.Component) bool { return c.Name == next.Components[0].Name }) {
		return nil
	}
	both := *next
	both.Components = slices.Concat(last.Components, next.Components)
	return &both
}

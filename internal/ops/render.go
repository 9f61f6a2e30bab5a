package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/rights"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// PrivateKeyPrinted is raised by Render.
var PrivateKeyPrinted = finding.Define(finding.Definition{
	Code: "PrivateKeyPrinted", Severity: finding.Warning,
	Meaning: "`render` issued a serving certificate, so its output contains a private key and differs on each run.",
})

// RenderRequest is a source to render with no cluster.
type RenderRequest struct {
	Source
	Waivers finding.Waivers
	// NamespaceGiven means that the user chose the namespace, so that objects with none get it.
	NamespaceGiven bool
	// Installer, if it is set, is a service account whose roles are rendered in place of the objects.
	Installer string
}

// Manifests is some objects, and what there is to say about them. None of the findings blocks.
type Manifests struct {
	Objects  []*unstructured.Unstructured
	Findings finding.List
}

// waive is for an operation that takes no backup. It adds a warning for each waiver that has no effect.
func waive(findings finding.List, waivers finding.Waivers) finding.List {
	return append(findings.Waive(waivers, false), waivers.Unused(findings)...)
}

// excuse is waive for a check. A check writes nothing, so a waiver needs no backup, and it also covers a warning.
func excuse(findings finding.List, waivers finding.Waivers) (sorted finding.List, problems bool) {
	for i, found := range findings {
		findings[i].Waived = found.Severity != finding.Note && waivers.Cover(found)
	}
	return orEmpty(append(findings, waivers.Unused(findings)...).Sorted()), findings.HasProblems()
}

// Render returns the objects of a source and of its dependencies, or a *finding.Refusal.
func (c *Client) Render(ctx context.Context, r RenderRequest) (*Manifests, error) {
	loaded, err := c.load(ctx, r.Source)
	if err != nil {
		return nil, err
	}
	m := &Manifests{Findings: waive(loaded.Findings, r.Waivers)}
	if m.Findings.Err() != nil {
		return nil, &finding.Refusal{Findings: m.Findings}
	}
	if r.UpdateLock {
		if err := c.writeLock(loaded.Lock); err != nil {
			return nil, err
		}
	}
	if r.Installer != "" {
		m.Objects, err = installerRoles(r.Installer, loaded)
		return m, err
	}
	for _, rel := range loaded.Releases {
		filled, issued, err := certs.Fill(c.config.Pull.Mirrors().Release(rel), nil, time.Now())
		if err != nil {
			return nil, err
		}
		for _, certificate := range issued {
			m.Findings = append(m.Findings, PrivateKeyPrinted.On(certificate.Secret.String(), "the output contains this Secret's private key, which is new on each run").
				WithFix("Keep it out of version control, or use %s.", remedy.Certs.Is(string(bundle.IssuerCertManager))))
		}
		m.Objects = append(m.Objects, objectsOf(filled, r.NamespaceGiven)...)
	}
	return m, nil
}

// installerRoles covers the dependencies too, which are installed with the same account.
func installerRoles(account string, loaded *source.Result) ([]*unstructured.Unstructured, error) {
	root := loaded.Root()
	if root.Origin.Format != release.FormatBundle {
		return nil, RequestError{fmt.Errorf("an installer's roles are for an operator's bundle, and the format of this source is %s", root.Origin.Format)}
	}
	var needs rights.Needs
	for _, rel := range loaded.Releases {
		needs = append(needs, rights.ToInstall(rel, nil)...)
	}
	return needs.Grant(release.ID{Namespace: root.Namespace, Name: account}, "davit:installer:"+root.Namespace+":"+root.Name)
}

// objectsOf returns what a Release would write, hooks last. An object with no
// namespace gets the one that the user or its component names, so that kubectl would put
// it where install does. A lone chart's stay as helm template prints them, and a bundle's are placed already.
func objectsOf(rel *release.Release, namespaceGiven bool) []*unstructured.Unstructured {
	var objects, hooks []*unstructured.Unstructured
	homes := map[*unstructured.Unstructured]string{}
	for _, component := range rel.Components {
		home := cmp.Or(component.Namespace, rel.Namespace)
		for _, object := range component.Objects {
			if !object.External {
				objects, homes[object.Manifest] = append(objects, object.Manifest), home
			}
		}
		for _, hook := range component.Hooks {
			hooks, homes[hook.Manifest] = append(hooks, hook.Manifest), home
		}
	}
	all := slices.Concat(objects, hooks)
	if rel.Origin.Format == release.FormatChart || rel.Origin.Format == release.FormatBundle {
		return all
	}
	namespaced := release.GuessScope(all)
	for object, home := range homes {
		named := namespaceGiven || home != rel.Namespace
		if ref := release.RefOf(object); named && ref.Namespace == "" && namespaced(ref) {
			object.SetNamespace(home)
		}
	}
	return all
}

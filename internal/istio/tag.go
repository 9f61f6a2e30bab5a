package istio

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio/charts"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// TagRequest asks for a tag to point at a revision.
type TagRequest struct {
	Tag, Revision string
	// Namespace may be empty where only one control plane has the revision.
	Namespace   string
	Source      Source
	WebhookName string
	AutoInject  bool
	Overwrite   bool
}

// SetTag returns the change that makes or moves a tag. A tag is an install of its own.
func (in *Installer) SetTag(ctx context.Context, r TagRequest) (*Change, error) {
	m := in.Mesh
	source, err := m.injectorToTag(r)
	if err != nil {
		return nil, err
	}
	target := iop.Target{Namespace: cmp.Or(source.namespace(), r.Namespace, iop.DefaultNamespace), Revision: r.Revision}
	set, err := in.chartsForTag(ctx, target, r.Source)
	if err != nil {
		return nil, err
	}
	objects, err := tagging{r.Tag, target.Namespace, source, r.AutoInject}.objects(ctx, render.New(set.FS, in.kubernetes()))
	if err != nil {
		return nil, err
	}
	rel, err := identity{Target: target, Tag: r.Tag}.release(set)
	if err != nil {
		return nil, err
	}
	rel.Components = []release.Component{{Name: "Tag"}}
	tag := &rel.Components[0]
	for _, object := range objects {
		// With these, istioctl would take the tag for part of a revision and prune it.
		labels := object.GetLabels()
		maps.DeleteFunc(labels, func(key, _ string) bool { return strings.Contains(key, "operator.istio.io/") })
		object.SetLabels(labels)
		if r.WebhookName != "" && object.GetKind() == "MutatingWebhookConfiguration" {
			object.SetName(r.WebhookName)
		}
		tag.Objects = append(tag.Objects, release.Object{Manifest: object, Exclusive: true})
	}
	change := &Change{Release: rel, Adopt: madeByIstioctl}
	if !r.Overwrite {
		m.checkTagIsFree(r, target.Namespace, change)
	}
	if r.Tag == defaultTag {
		if err := m.silenceDefaultRevision(change, tag); err != nil {
			return nil, err
		}
	}
	overlaps, err := m.overlaps(rel)
	// A tag may shadow a revision of its name if the user says so.
	for _, f := range overlaps {
		change.Findings = append(change.Findings, f.As(finding.Warning))
	}
	return change, err
}

// Objects returns what a Change applies, without what it only borrows from another installer.
func (c *Change) Objects() []*unstructured.Unstructured {
	var all []*unstructured.Unstructured
	for _, component := range c.Release.Components {
		for _, object := range component.Objects {
			if !object.Keep {
				all = append(all, object.Manifest)
			}
		}
	}
	return all
}

func (m *Mesh) injectorToTag(r TagRequest) (injector, error) {
	found := m.revisionInjectors(cmp.Or(r.Namespace, iop.DefaultNamespace), r.Revision)
	if len(found) == 0 && r.Namespace == "" {
		found = m.injectorsWhere(func(i injector) bool { return i.tag() == "" && i.revision() == r.Revision })
	}
	switch len(found) {
	case 0:
		return injector{}, fmt.Errorf("revision %s has no injection webhook\n%s", r.Revision, m.describeRevisions())
	case 1:
		return found[0], nil
	}
	return injector{}, remedy.Add(fmt.Errorf("revision %s has several injection webhooks: %s and %s", r.Revision, found[0].Name, found[1].Name),
		"Name its namespace with %s, or remove the stray one.", remedy.IstioNamespace)
}

func (m *Mesh) describeRevisions() string {
	var names []string
	for _, i := range m.tagInjectors("") {
		names = append(names, i.revision()+" in "+cmp.Or(i.namespace(), "another cluster"))
	}
	if len(names) == 0 {
		return "The cluster has no control plane. Install one: davit istio install"
	}
	slices.Sort(names)
	return "The cluster has: " + strings.Join(names, ", ") + "."
}

// chartsForTag prefers the charts that the revision was installed from.
func (in *Installer) chartsForTag(ctx context.Context, target iop.Target, source Source) (*charts.Set, error) {
	if source == (Source{}) {
		source = in.Mesh.runningSource(target)
		// A folder that is still there saves a download, which may not be possible.
		if fetch.KindOf(source.Manifests) == fetch.Path && !charts.IsSourceVersion(source.Version) {
			if set, err := in.Charts.Find(ctx, source.Manifests, source.Version); err == nil {
				return set, nil
			}
		}
		source = source.again()
	}
	return in.Charts.Find(ctx, source.Manifests, source.Version)
}

func (m *Mesh) checkTagIsFree(r TagRequest, namespace string, change *Change) {
	for _, existing := range m.tagInjectors(r.Tag) {
		if existing.isIn(namespace) && existing.revision() != r.Revision {
			change.Findings = append(change.Findings, TagTaken.On(r.Tag, "the tag already exists, and points at revision %s", existing.revision()).
				WithFix("Add %s to move it.", remedy.Overwrite))
		}
	}
	if r.Tag != defaultTag && len(m.revisionInjectors(namespace, r.Tag)) > 0 {
		change.Findings = append(change.Findings, TagTaken.On(r.Tag, "a revision has this name").
			WithFix("Choose another name, or add %s.", remedy.Overwrite))
	}
}

// Tag is one row of a list of tags.
type Tag struct {
	Tag        string   `json:"tag"`
	Revision   string   `json:"revision"`
	Namespaces []string `json:"namespaces"`
}

// Tags lists the tags, with the namespaces whose pods each injects.
func (m *Mesh) Tags(ctx context.Context) ([]Tag, error) {
	namespaces, err := m.client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list namespaces: %w", err)
	}
	var tags []Tag
	for _, i := range m.injectorsWhere(func(i injector) bool { return i.tag() != "" }) {
		tag := Tag{Tag: i.tag(), Revision: i.revision(), Namespaces: []string{}}
		for _, namespace := range namespaces.Items {
			if namespace.Labels[revisionLabel] == tag.Tag || tag.Tag == defaultTag && namespace.Labels["istio-injection"] == "enabled" {
				tag.Namespaces = append(tag.Namespaces, namespace.Name)
			}
		}
		tags = append(tags, tag)
	}
	slices.SortStableFunc(tags, func(a, b Tag) int { return cmp.Compare(a.Tag, b.Tag) })
	return tags, nil
}

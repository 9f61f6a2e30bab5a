package istio

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/release"
)

// RemoveTag returns the changes that remove a tag, whoever made it. An empty
// namespace means wherever the tag is.
func (m *Mesh) RemoveTag(ctx context.Context, name, namespace string) ([]*Change, error) {
	namespace, err := m.namespaceOfTag(ctx, name, namespace)
	if err != nil {
		return nil, err
	}
	objects, err := m.list(ctx, tagKinds(), tagLabel+"="+name)
	if err != nil {
		return nil, err
	}
	id := identity{Target: iop.Target{Namespace: namespace}, Tag: name}.id()
	own := &Change{Uninstall: []release.ID{id}}
	_, exists := m.install(id)
	changes, err := m.unfinishedRemovals(ctx, name, namespace)
	if err != nil {
		return nil, err
	}
	for _, object := range slices.DeleteFunc(objects, func(o labelledObject) bool { return !m.servesNamespace(o, namespace) }) {
		if len(object.ownerInstalls()) == 0 {
			own.Leftovers = append(own.Leftovers, object.ref)
		}
		for _, owner := range object.ownerInstalls() {
			exists = exists || owner == id
			if owner == id || slices.ContainsFunc(changes, func(c *Change) bool { return c.Release.ID == owner }) {
				continue
			}
			change, err := m.withoutTag(ctx, owner, name)
			if err != nil {
				return nil, err
			}
			changes = append(changes, change)
		}
	}
	if exists || len(own.Leftovers) > 0 {
		changes = append(changes, own)
	}
	if len(changes) == 0 {
		return nil, AbsentError(fmt.Sprintf("there is no tag %s in %s\nTo see those that exist: davit istio tag list", name, namespace))
	}
	inUse, err := m.checkTagsUnused(ctx, name)
	changes[0].Findings = append(changes[0].Findings, inUse...)
	return changes, err
}

// checkTagsUnused guards the removal of tags, by whichever command.
func (m *Mesh) checkTagsUnused(ctx context.Context, names ...string) (finding.List, error) {
	if len(names) == 0 {
		return nil, nil
	}
	tags, err := m.Tags(ctx)
	var findings finding.List
	for _, name := range names {
		if i := slices.IndexFunc(tags, func(t Tag) bool { return t.Tag == name && len(t.Namespaces) > 0 }); i >= 0 {
			findings = append(findings, TagInUse.On(name, "new pods will get no sidecar in %s", some(tags[i].Namespaces)).
				WithFix("Label those namespaces with another tag or revision first. Or add %s.", TagInUse.Allow("")))
		}
	}
	return findings, err
}

// namespaceOfTag is the one given, else that of the tag's one injector, else that of a stopped removal.
func (m *Mesh) namespaceOfTag(ctx context.Context, tag, given string) (string, error) {
	switch injectors := m.tagInjectors(tag); {
	case given != "" || len(injectors) > 1:
		return cmp.Or(given, iop.DefaultNamespace), nil
	case len(injectors) == 1:
		return cmp.Or(injectors[0].namespace(), iop.DefaultNamespace), nil
	}
	for _, in := range m.installs {
		unfinished, err := m.unfinishedRemovals(ctx, tag, in.Namespace)
		if err != nil || len(unfinished) > 0 || in.Tag == tag && in.record.Latest().Status == record.Uninstalling {
			return in.Namespace, err
		}
	}
	return iop.DefaultNamespace, nil
}

// unfinishedRemovals returns the changes that finish taking a tag out of a
// revision. The run that was stopped may have left no object to find it by.
func (m *Mesh) unfinishedRemovals(ctx context.Context, tag, namespace string) ([]*Change, error) {
	var changes []*Change
	for _, in := range m.installs {
		if in.Tag != "" || in.Namespace != namespace {
			continue
		}
		begun, err := m.begunWithoutTag(ctx, in.record, tag)
		// The engine reports a damaged record when a run comes to touch it.
		if err != nil && !errors.Is(err, record.ErrDamaged) {
			return nil, err
		}
		if begun != nil {
			changes = append(changes, &Change{Release: begun})
		}
	}
	return changes, nil
}

// begunWithoutTag returns an install's unfinished Release if all that it does is
// drop a tag. Any other unfinished change is not for "tag remove" to finish.
func (m *Mesh) begunWithoutTag(ctx context.Context, r *record.Record, tag string) (*release.Release, error) {
	latest, working := r.Latest(), r.Working()
	if working == nil || working.Number == latest.Number || latest.Status == record.Uninstalling {
		return nil, nil
	}
	expected, err := m.engine.Release(ctx, r.Install, working)
	if err != nil || !hasTag(expected, tag) {
		return nil, err
	}
	if err := m.dropTag(ctx, expected, tag); err != nil {
		return nil, err
	}
	begun, err := m.engine.Release(ctx, r.Install, latest)
	if err != nil || !sameRelease(expected, begun) {
		return nil, err
	}
	return begun, nil
}

func hasTag(rel *release.Release, tag string) bool {
	return slices.ContainsFunc(rel.Components, func(c release.Component) bool {
		return slices.ContainsFunc(c.Objects, func(o release.Object) bool { return o.Manifest.GetLabels()[tagLabel] == tag })
	})
}

func sameRelease(a, b *release.Release) bool {
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// servesNamespace reports whether a tag's object belongs to the control plane in a namespace.
func (m *Mesh) servesNamespace(o labelledObject, namespace string) bool {
	if i := slices.IndexFunc(m.injectors, func(i injector) bool { return i.ref() == o.ref }); i >= 0 {
		return m.injectors[i].isIn(namespace)
	}
	if o.Name == defaultValidator {
		return !m.validatesElsewhere(namespace)
	}
	return o.Namespace == namespace
}

// withoutTag returns a revision's recorded Release less the objects of a tag.
func (m *Mesh) withoutTag(ctx context.Context, id release.ID, tag string) (*Change, error) {
	owner, recorded := m.install(id)
	if !recorded {
		return nil, fmt.Errorf("tag %s is part of %s, which has no record here\nRun davit istio install for it again, then remove the tag.", tag, id)
	}
	rel, err := m.engine.Release(ctx, id, owner.record.Latest())
	if err != nil {
		return nil, err
	}
	return &Change{Release: rel}, m.dropTag(ctx, rel, tag)
}

func (m *Mesh) dropTag(ctx context.Context, rel *release.Release, tag string) error {
	// What another install has taken over since must not be taken back by this edit.
	lost, err := m.list(ctx, prunedKinds(), revisionLabel+",!"+rel.Label())
	for i := range rel.Components {
		rel.Components[i].Objects = slices.DeleteFunc(rel.Components[i].Objects, func(o release.Object) bool {
			ref := release.RefOf(o.Manifest)
			return o.Manifest.GetLabels()[tagLabel] == tag ||
				o.Exclusive && slices.ContainsFunc(lost, func(other labelledObject) bool { return other.ref == ref })
		})
	}
	return err
}

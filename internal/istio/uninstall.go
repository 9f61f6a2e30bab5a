package istio

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// AbsentError says that what was to be removed is not there.
type AbsentError string

func (e AbsentError) Error() string { return string(e) }

// removal is a set of installs and unmarked objects that go together.
type removal struct {
	*Mesh
	// all is every object with a label of Istio's.
	all       []labelledObject
	installs  []release.ID
	leftovers []release.Ref
}

func (m *Mesh) newRemoval(ctx context.Context, kinds []string) (*removal, error) {
	parts, err := m.list(ctx, kinds, componentLabel)
	if err != nil {
		return nil, err
	}
	tags, err := m.list(ctx, tagKinds(), tagLabel+",!"+componentLabel)
	return &removal{Mesh: m, all: slices.Concat(parts, tags)}, err
}

// takes reports whether the removal deletes an object.
func (r *removal) takes(o labelledObject) bool {
	if owners := o.ownerInstalls(); len(owners) > 0 {
		return !slices.ContainsFunc(owners, func(id release.ID) bool { return !slices.Contains(r.installs, id) })
	}
	return slices.Contains(r.leftovers, o.ref)
}

// add takes in the installs that match, and the objects: the unmarked ones
// themselves, and the installs of the rest, in case a record is lost.
func (r *removal) add(installs func(identity) bool, objects func(labelledObject) bool) {
	include := func(id release.ID) {
		if !slices.Contains(r.installs, id) {
			r.installs = append(r.installs, id)
		}
	}
	for _, in := range r.Mesh.installs {
		if installs(in.identity) {
			include(in.record.Install)
		}
	}
	for _, o := range r.all {
		if !objects(o) {
			continue
		}
		mark := release.MarkOf(&o.ObjectMeta)
		if len(mark.Owners) == 0 && !slices.Contains(r.leftovers, o.ref) {
			r.leftovers = append(r.leftovers, o.ref)
		}
		if len(mark.Owners) == 1 && mark.Package == packageName {
			if _, recorded := r.install(mark.Owners[0]); !recorded {
				include(mark.Owners[0])
			}
		}
	}
}

// change puts tags first and control planes last, so that nothing outlives what
// it needs. The leftovers go with the last install, or with a stand-in.
func (r *removal) change(standIn iop.Target, findings finding.List) *Change {
	rank := func(id release.ID) int {
		if in, _ := r.install(id); in.Tag != "" {
			return 0
		}
		if slices.ContainsFunc(r.all, func(o labelledObject) bool { return isControlPlane(o) && slices.Contains(o.ownerInstalls(), id) }) {
			return 2
		}
		return 1
	}
	slices.SortStableFunc(r.installs, func(a, b release.ID) int { return cmp.Compare(rank(a), rank(b)) })
	if len(r.installs) == 0 {
		r.installs = append(r.installs, identity{Target: standIn}.id())
	}
	return &Change{Uninstall: r.installs, Leftovers: r.leftovers, Findings: findings}
}

func isControlPlane(o labelledObject) bool {
	return o.Labels[componentLabel] == render.Pilot && o.Labels[tagLabel] == "" &&
		(o.ref.Kind == "Deployment" || o.ref.Kind == "MutatingWebhookConfiguration")
}

// Uninstall returns the change that removes a revision, or with a name only what
// that IstioOperator made of it. CRDs stay.
func (m *Mesh) Uninstall(ctx context.Context, target iop.Target) (*Change, error) {
	r, err := m.newRemoval(ctx, prunedKinds())
	if err != nil {
		return nil, err
	}
	r.add(
		func(i identity) bool { return i.Tag == "" && i.isOf(target) && cmp.Or(target.Name, i.Name) == i.Name },
		func(o labelledObject) bool { return o.isPartOf(target) && cmp.Or(target.Name, o.owner()) == o.owner() },
	)
	if len(r.installs)+len(r.leftovers) == 0 {
		what := "revision " + target.Revision
		if target.Name != "" {
			what = "IstioOperator " + target.Name + " of " + what
		}
		return nil, AbsentError(fmt.Sprintf("%s is not installed in %s\n%s", what, target.Namespace, m.describeRevisions()))
	}
	return r.guarded(ctx, target)
}

// UninstallByID returns the change that removes one of this package's installs,
// under the same guards as Uninstall.
func (m *Mesh) UninstallByID(ctx context.Context, id release.ID) (*Change, error) {
	r, err := m.newRemoval(ctx, prunedKinds())
	if err != nil {
		return nil, err
	}
	r.installs = []release.ID{id}
	in, recorded := m.install(id)
	target := in.Target
	if i := slices.IndexFunc(r.all, func(o labelledObject) bool { return isControlPlane(o) && r.takes(o) }); i >= 0 && !recorded {
		target = iop.Target{Namespace: id.Namespace, Revision: r.all[i].Labels[revisionLabel]}
	}
	var inUse finding.List
	// The tags of a control plane that goes are judged with it.
	if !r.takesControlPlane() {
		if inUse, err = m.checkTagsUnused(ctx, r.takenTags()...); err != nil {
			return nil, err
		}
	}
	change, err := r.guarded(ctx, target)
	change.Findings = append(change.Findings, inUse...)
	return change, err
}

// Made reports whether an object is part of one of this package's installs, whatever has become of the record.
func Made(object metav1.Object) bool {
	labels := object.GetLabels()
	return release.MarkOf(object).Package == packageName && (labels[componentLabel] != "" || labels[tagLabel] != "")
}

// takenTags returns the tags whose injector the removal deletes.
func (r *removal) takenTags() []string {
	var tags []string
	for _, o := range r.all {
		if tag := o.Labels[tagLabel]; tag != "" && o.ref.Kind == "MutatingWebhookConfiguration" && r.takes(o) {
			tags = append(tags, tag)
		}
	}
	return tags
}

// guarded finishes the removal of some or all of a revision.
func (r *removal) guarded(ctx context.Context, target iop.Target) (*Change, error) {
	var findings finding.List
	if r.takesControlPlane() {
		findings = r.checkTags(target)
		// A tag that outlived its revision would refuse every pod that asks for it.
		r.add(
			func(i identity) bool { return i.Tag != "" && i.isOf(target) },
			func(o labelledObject) bool {
				return o.Labels[tagLabel] != "" && o.Labels[revisionLabel] == target.Revision && r.servesNamespace(o, target.Namespace)
			},
		)
	}
	inUse, err := r.checkPods(ctx)
	return r.change(target, slices.Concat(findings, inUse, r.checkGateways())), err
}

// Purge returns the change that removes all of Istio, its CRDs included.
func (m *Mesh) Purge(ctx context.Context) (*Change, error) {
	r, err := m.newRemoval(ctx, append(prunedKinds(), "CustomResourceDefinition.apiextensions.k8s.io", "NetworkAttachmentDefinition.k8s.cni.cncf.io"))
	if err != nil {
		return nil, err
	}
	r.add(func(identity) bool { return true }, func(labelledObject) bool { return true })
	if len(r.installs)+len(r.leftovers) == 0 {
		return &Change{}, nil
	}
	// The last install deletes every CRD, whoever owns it, so that each is counted and guarded there.
	for _, o := range r.all {
		if o.ref.IsCRD() && len(o.ownerInstalls()) > 0 {
			r.leftovers = append(r.leftovers, o.ref)
		}
	}
	inUse, err := r.checkPods(ctx)
	change := r.change(iop.Target{Namespace: iop.DefaultNamespace, Revision: iop.DefaultRevision}, append(inUse, r.checkGateways()...))
	change.DeleteCRDs = true
	return change, err
}

func (r *removal) takesControlPlane() bool {
	return slices.ContainsFunc(r.all, func(o labelledObject) bool { return isControlPlane(o) && r.takes(o) })
}

func (r *removal) checkGateways() finding.List {
	var findings finding.List
	for _, o := range r.all {
		if o.ref.Kind == "Deployment" && render.IsGateway(o.Labels[componentLabel]) && r.takes(o) {
			findings = append(findings, GatewayRemoved.On(o.ref.String(), "traffic through this gateway will stop").
				WithFix("To keep it, first install it with a revision that stays."))
		}
	}
	return findings
}

// checkTags blocks on the tags of a revision while there is another to move them to.
func (m *Mesh) checkTags(target iop.Target) finding.List {
	others := m.injectorsWhere(func(i injector) bool {
		return i.tag() == "" && i.revision() != target.Revision && i.isIn(target.Namespace)
	})
	var findings finding.List
	for _, i := range m.injectors {
		if len(others) > 0 && i.tag() != "" && i.revision() == target.Revision && i.isIn(target.Namespace) {
			findings = append(findings, RevisionTagged.On(i.tag(), "the tag points at revision %s, which is being removed", target.Revision).
				WithFix("Move it first: %s", moveTag(i.tag(), others[0].revision(), target.Namespace)))
		}
	}
	return findings
}

// moveTag names the namespace, so that the suggested command does not act on a namesake in istio-system.
func moveTag(tag, revision, namespace string) remedy.Command {
	command := remedy.Davit("istio", "tag", "set", tag, remedy.Revision.Is(revision), remedy.Overwrite)
	if namespace == iop.DefaultNamespace {
		return command
	}
	return command.With(remedy.IstioNamespace.Is(namespace))
}

// CheckRollback returns what speaks against going back to an earlier Release of an install.
func (m *Mesh) CheckRollback(ctx context.Context, rel *release.Release) (finding.List, error) {
	in, _ := m.install(rel.ID)
	if was, _ := identityOf(rel.Info); was.Tag != "" && len(m.revisionInjectors(was.Namespace, was.Revision)) == 0 {
		return nil, fmt.Errorf("tag %s would point at revision %s, which is not installed in %s\n%s", was.Tag, was.Revision, was.Namespace, m.describeRevisions())
	}
	_, findings, err := m.checkDropped(ctx, in.Target, &Change{Release: rel})
	if err != nil {
		return nil, err
	}
	r, err := m.newRemoval(ctx, tagKinds())
	if err != nil {
		return nil, err
	}
	r.installs = []release.ID{rel.ID}
	inUse, err := m.checkTagsUnused(ctx, slices.DeleteFunc(r.takenTags(), func(tag string) bool { return hasTag(rel, tag) })...)
	return append(findings, inUse...), err
}

// checkDropped guards an install that turns off its control plane or its ztunnel
// as an uninstall is guarded. It also returns the workloads that would be pruned.
func (m *Mesh) checkDropped(ctx context.Context, target iop.Target, change *Change) (pruned []labelledObject, _ finding.List, _ error) {
	had := slices.Clone(change.Leftovers)
	if own, exists := m.install(change.Release.ID); exists {
		for _, entry := range own.record.Inventory {
			had = append(had, entry.Ref)
		}
	}
	if !slices.ContainsFunc(had, func(ref release.Ref) bool { return ref.Group == "apps" && !hasObject(change.Release, ref) }) {
		return nil, nil, nil
	}
	r, err := m.newRemoval(ctx, []string{"Deployment.apps", "DaemonSet.apps"})
	if err != nil {
		return nil, nil, err
	}
	r.installs, r.leftovers = []release.ID{change.Release.ID}, change.Leftovers
	r.all = slices.DeleteFunc(r.all, func(o labelledObject) bool { return hasObject(change.Release, o.ref) })
	for _, o := range r.all {
		if r.takes(o) {
			pruned = append(pruned, o)
		}
	}
	findings, err := r.checkPods(ctx)
	if r.takesControlPlane() {
		findings = append(findings, m.checkTags(target)...)
	}
	return pruned, findings, err
}

package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// Listing is the objects of one kind in some namespaces. One that could not be listed has nil.
type Listing map[string][]metav1.PartialObjectMetadata

// ValueStores is the objects in which an install has generated values.
type ValueStores struct {
	Refs []release.Ref
	// GeneratedValues is the generated values of the latest revision.
	GeneratedValues []release.GeneratedValue
	// Manifests is the latest revision's, by the names that are recorded with its generated values.
	Manifests map[release.Ref]*unstructured.Unstructured
	// Unknown means that its record is lost, so any Secret may be one.
	Unknown bool
}

func (h *ValueStores) include(ref release.Ref) bool {
	return slices.Contains(h.Refs, ref) || h.Unknown && ref.IsCore("Secret")
}

// leaveVolumes lists the claims that a run leaves behind. If there are any, or some stay in use, the generated values
// that leave with them stay too: they may be the only way into that data.
func (d *Draft) leaveVolumes() {
	format := d.by.Origin.Format
	generates := format == "" || format.HasCharts()
	keys := slices.DeleteFunc(slices.Clone(d.leaving), func(l *leaver) bool { return !generates || l.write.Action != Delete || !generated.HasKeys(l.Ref) })
	left := slices.ContainsFunc(d.leaving, func(l *leaver) bool { return strings.HasPrefix(l.Kind, "PersistentVolume") && l.IsDataKind() })
	for _, l := range d.leaving {
		if l.write.Action == Delete && (usesClaims(l.Ref, l.live) || d.plan.Operation == record.Uninstall && slices.Contains(keys, l)) {
			left = d.listClaims(l) || left
		}
	}
	if len(keys) > 0 {
		left = left || slices.ContainsFunc(d.leaving, func(l *leaver) bool { return mountsStorage(l.Ref, l.live) })
		for o := range d.objects {
			left = left || o.live != nil && (usesClaims(o.Ref, o.live) || mountsStorage(o.Ref, o.live) || o.IsCore("PersistentVolumeClaim"))
		}
		left = left || d.plan.Operation != record.Uninstall && len(d.hookClaims()) > 0
	}
	if !left || !generates || len(keys) == 0 && d.plan.Operation != record.Uninstall {
		return
	}
	if d.state.ValueStores == nil {
		d.lack.ValueStores = true
		return
	}
	for _, l := range keys {
		if d.state.ValueStores.include(l.Ref) {
			l.Keep, l.MarksLeftover = true, true
			l.write = l.Against(l.live)
			l.row.Action, l.row.Note = l.write.Action, "has generated values, which a volume that stays may need"
		}
	}
	if d.plan.Operation == record.Uninstall {
		d.saveGenerated()
	}
}

// saveGenerated saves the values that no Secret or ConfigMap will have after an uninstall. Some are only in the record, since their places left earlier.
func (d *Draft) saveGenerated() {
	staying := map[release.Ref]*unstructured.Unstructured{}
	for _, l := range d.leaving {
		if l.write.Action != Delete && generated.HasKeys(l.Ref) {
			staying[l.Ref] = l.live
		}
	}
	var refs []release.Ref
	for _, gen := range d.state.ValueStores.GeneratedValues {
		for _, place := range gen.Places {
			refs = append(refs, place.Object)
		}
	}
	slices.SortFunc(refs, release.Ref.Compare)
	for _, ref := range slices.Compact(refs) {
		i := slices.IndexFunc(d.leaving, func(l *leaver) bool { return l.Ref == ref })
		l, secret := d.leaving[max(i, 0)], generated.Save(ref, d.state.ValueStores.GeneratedValues, staying)
		switch {
		case secret == nil || d.isGone(ref.Namespace):
		case i < 0 && generated.HasKeys(ref):
			// If a prune has not left it beside the volume, someone has deleted it.
			if restored := d.leftBehind(ref); restored != nil {
				l.Saves = append(l.Saves, restored)
				l.row.remark("puts back " + ref.Kind + " " + ref.Name + ", whose generated values only the record has")
			}
		case i < 0 || generated.HasKeys(ref) || l.write.Action == Delete:
			l.Saves = append(l.Saves, secret)
			l.row.remark("Secret " + secret.GetName() + " saves generated values for the next install")
		}
	}
}

// leftBehind returns an object of the install's that is missing, as an uninstall would have left it, or nil.
func (d *Draft) leftBehind(ref release.Ref) *unstructured.Unstructured {
	listed := slices.ContainsFunc(d.plan.Inventory, func(entry record.Entry) bool { return entry.Ref == ref && !entry.Hook })
	if !listed || d.state.Live[ref] != nil || d.state.ValueStores.Manifests[ref] == nil {
		return nil
	}
	object := withOwnMetadata(d.state.ValueStores.Manifests[ref])
	object.SetNamespace(ref.Namespace)
	release.Mark{Package: d.by.Package, LeftBy: d.by.String()}.Stamp(object)
	return object
}

func usesClaims(ref release.Ref, live *unstructured.Unstructured) bool {
	return ref.IsWorkload() && effect.UsesClaims(live)
}

// lastingVolumes is the kinds of volume that keep data with no claim.
var lastingVolumes = strings.Fields("hostPath nfs iscsi fc cephfs rbd glusterfs azureFile azureDisk awsElasticBlockStore gcePersistentDisk")

// mountsStorage reports whether a workload has such a volume. A DaemonSet mounts its node's files to read them.
func mountsStorage(ref release.Ref, live *unstructured.Unstructured) bool {
	return ref.IsWorkload() && ref.Kind != "DaemonSet" && slices.ContainsFunc(fields.PodSpecs(live), func(pod map[string]any) bool {
		volumes, _ := pod["volumes"].([]any)
		return slices.ContainsFunc(volumes, func(item any) bool {
			volume, _ := item.(map[string]any)
			return slices.ContainsFunc(lastingVolumes, func(kind string) bool { return volume[kind] != nil })
		})
	})
}

// listClaims notes the claims that stay when an object goes, and reports whether there may be any.
func (d *Draft) listClaims(l *leaver) bool {
	claims, read := d.state.Claims[l.Namespace]
	if !read {
		d.lack.add(Lack{Claims: []string{l.Namespace}})
		return false
	}
	if claims == nil {
		return usesClaims(l.Ref, l.live)
	}
	mounted, found := effect.MountedClaims(l.live), false
	for _, claim := range claims {
		_, _, made := effect.ClaimOf(l.live, claim.Name)
		made = made && valueAt(l.live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") != "Delete"
		if claim.DeletionTimestamp != nil || !made && !slices.Contains(mounted, claim.Name) && (l.IsWorkload() || !d.leftEarlier(l, &claim)) {
			continue
		}
		found = true
		ref := release.Ref{Kind: "PersistentVolumeClaim", Namespace: l.Namespace, Name: claim.Name}
		if !slices.ContainsFunc(d.volumes, func(row Change) bool { return row.Ref == ref }) && d.plan.departures[ref] == nil && d.plan.claims[ref] == nil {
			d.volumes = append(d.volumes, Change{Action: Keep, Ref: ref, Component: l.component, Note: "contains data", Untouched: true})
		}
	}
	return found
}

// hookClaims returns the names of the claims that a chart's hooks make or mount, even those that only Helm has run.
func (d *Draft) hookClaims() (names []string) {
	if d.target == nil {
		return nil
	}
	for _, c := range d.target.Given.Components {
		for _, hook := range cmp.Or(c.Chart, &release.Chart{}).Hooks {
			if names = append(names, effect.MountedClaims(hook)...); release.RefOf(hook).IsCore("PersistentVolumeClaim") {
				names = append(names, hook.GetName())
			}
		}
	}
	return names
}

// leftEarlier reports whether a claim is the install's although nothing that goes now mounts it: an earlier run or
// Helm left it behind, a hook uses it, or an operator made it and labelled it as the chart labels its own objects.
func (d *Draft) leftEarlier(l *leaver, claim metav1.Object) bool {
	const instance = "app.kubernetes.io/instance"
	return release.MarkOf(claim).LeftBy == d.by.String() || release.HelmReleaseOf(claim) == d.by.ID || slices.Contains(d.hookClaims(), claim.GetName()) ||
		len(claim.GetOwnerReferences()) == 0 && claim.GetLabels()[instance] == cmp.Or(l.live.GetLabels()[instance], d.by.Name)
}

// dataMounts says where a workload's containers see each claim, claim template or other lasting volume.
func dataMounts(workload *unstructured.Unstructured) (mounts []string) {
	if !release.RefOf(workload).IsWorkload() {
		return nil
	}
	for _, spec := range fields.PodSpecs(workload) {
		pod, lasting := &unstructured.Unstructured{Object: spec}, map[string]string{}
		for _, volume := range itemsAt(pod, "volumes") {
			if claim := text(volume, "persistentVolumeClaim", "claimName"); claim != "" {
				lasting[text(volume, "name")] = "claim " + claim
			} else if i := slices.IndexFunc(lastingVolumes, func(kind string) bool { return volume.Object[kind] != nil }); i >= 0 {
				lasting[text(volume, "name")] = lastingVolumes[i] + " " + cmp.Or(text(volume, lastingVolumes[i], "server")+text(volume, lastingVolumes[i], "path"), text(volume, "name"))
			}
		}
		for name := range claimTemplates(workload) {
			lasting[name] = "claim " + name
		}
		for _, container := range itemsAt(pod, "containers") {
			for _, mount := range itemsAt(container, "volumeMounts") {
				if source := lasting[text(mount, "name")]; source != "" {
					mounts = append(mounts, path.Join(source, text(mount, "subPath"), text(mount, "subPathExpr"))+" at "+text(mount, "mountPath"))
				}
			}
		}
	}
	slices.Sort(mounts)
	return slices.Compact(mounts)
}

package doctor

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

type deployment struct {
	object
	Spec struct {
		Replicas int
		Template struct {
			Metadata struct{ Labels map[string]string }
		}
	}
	Status struct{ AvailableReplicas int }
	// editors and edits are who has changed a Deployment of upstream OLM's, and in which fields.
	editors, edits []string
}

// controls reports whether it is a controller of OLM or davit, and for which API.
func (d *deployment) controls() (API, bool) {
	if !slices.Contains([]string{"olm", "olmv1-system", "openshift-operator-lifecycle-manager", "openshift-operator-controller", "openshift-catalogd"}, d.Namespace) {
		return "", false
	}
	api, known := map[string]API{
		"olm-operator": V0, "catalog-operator": V0, "operator-controller-controller-manager": V1, "catalogd-controller-manager": V1, olm.Controller: "",
	}[d.Name]
	return api, known
}

func (r *reader) readDeployments(ctx context.Context) {
	r.deployments = map[release.Ref]*deployment{}
	each(ctx, r, query{group: "apps", kind: "Deployment"}, func(d *deployment) {
		if d.Annotations[olm.RetiredAnnotation] != "" && d.Spec.Replicas == 0 {
			return
		}
		if d.api() != "" && len(release.MarkOf(d).Owners) == 0 {
			d.editors, d.edits = handEdits(d.ManagedFields)
		}
		d.ManagedFields, d.Annotations = nil, nil
		r.deployments[d.ref] = d
	})
}

// handEdits finds the fields of a spec that are managed by neither the installer nor an autoscaler.
// Upstream keeps no rendered Deployment to compare with, so a field that was only removed goes unnoticed.
func handEdits(entries []metav1.ManagedFieldsEntry) (editors, edits []string) {
	for _, entry := range entries {
		installer := slices.Contains([]string{"olm", "operator-controller", "kube-controller-manager"}, entry.Manager)
		scaler := entry.Subresource != "" && !strings.HasPrefix(entry.Manager, "kubectl")
		var owned fieldpath.Set
		if installer || scaler || entry.FieldsV1 == nil || owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil ||
			owned.Has(fieldpath.MakePathOrDie("spec", "selector")) { // Only its creator can have set the selector.
			continue
		}
		before := len(edits)
		owned.Leaves().Iterate(func(path fieldpath.Path) {
			if field := path.String(); strings.HasPrefix(field, ".spec.") && !strings.HasSuffix(field, "/restartedAt") {
				edits = append(edits, field[1:])
			}
		})
		if len(edits) > before {
			editors = append(editors, entry.Manager)
		}
	}
	return editors, edits
}

// edited reports whether a hand edit touched a field of an object, by the end of its path.
func (s *Snapshot) edited(ref release.Ref, field string) bool {
	var edits []string
	if d := s.deployments[ref]; d != nil {
		edits = d.edits
	}
	if i := s.installOf(ref); i != nil {
		for _, o := range i.troubled {
			if o.Ref == ref {
				edits = o.Drift
			}
		}
	}
	return slices.ContainsFunc(edits, func(path string) bool { return strings.HasSuffix(path, "."+field) })
}

// afterWorkload makes f a symptom of whatever keeps a workload from running.
func (f *Finding) afterWorkload(ref release.Ref) {
	f.after(ref, HandEdited, ScaledToZero, ImagePullFailing, ControllerDown)
}

// controllers returns those of the named controllers that the cluster has, oldest first.
func (s *Snapshot) controllers(names ...string) []*deployment {
	var found []*deployment
	for _, d := range s.deployments {
		if _, controls := d.controls(); controls && slices.Contains(names, d.Name) {
			found = append(found, d)
		}
	}
	slices.SortFunc(found, model.ByAge)
	return found
}

// afterControllers makes f a symptom of one of the named controllers being down.
func (e *exam) afterControllers(f *Finding, names ...string) {
	for _, d := range e.controllers(names...) {
		f.after(d.ref, ScaledToZero, ControllerDown)
	}
}

// serves reports whether a workload is behind a webhook or an aggregated API.
func (s *Snapshot) serves(ref release.Ref, alsoIfReady bool) bool {
	for _, b := range s.backends {
		if (alsoIfReady || !b.ready) && slices.Contains(b.workloads, ref) {
			return true
		}
	}
	return false
}

// runs reports whether the named controller has a pod available.
func (s *Snapshot) runs(name string) bool {
	return slices.ContainsFunc(s.controllers(name), func(d *deployment) bool { return d.Status.AvailableReplicas > 0 })
}

// remakes reports whether upstream OLM would make a Deployment again: its controller runs, and its owner is in working order.
func (s *Snapshot) remakes(d *deployment) bool {
	if d.api() == V1 {
		x := first(s.extensions, func(x *extension) bool { return x.Name == d.Labels[labelV1Owner] })
		return x != nil && setback(x.Status.Conditions) == nil && s.runs("operator-controller-controller-manager")
	}
	c := first(s.csvs, func(c *csv) bool { return c.ref == v0Ref(kindCSV, d.Namespace, d.Labels[labelV0Owner]) })
	return c != nil && !s.leaving(c) && slices.Contains(c.Spec.Install.Spec.Deployments, named{d.Name}) && s.runs("olm-operator") &&
		len(s.groupsIn(d.Namespace)) == 1 && c.Status.Phase != v1alpha1.CSVPhaseFailed && c.Status.Phase != v1alpha1.CSVPhasePending
}

func (e *exam) reportEdit(d *deployment) {
	f := e.report(HandEdited, d.ref, d.api(), "%s changed %s, which the next upgrade may undo", prose.Some(d.editors, namesShown), prose.Some(d.edits, namesShown)).
		fix("To keep a change, make it in the config of its Subscription or ClusterExtension.")
	if !e.remakes(d) {
		f.also("Otherwise undo the edit. Do not delete it: OLM is in no state to make it again.")
		return
	}
	// Orphaning takes nothing along, and the new Deployment adopts the ReplicaSet.
	f.also("Otherwise delete it without its pods. OLM makes it again, and they are replaced by a rollout.").run(kubectl("delete", d.ref).with("--cascade=orphan"))
}

func (e *exam) checkDeployments() {
	for _, d := range e.deployments {
		if len(d.edits) > 0 {
			e.reportEdit(d)
		}
		api, controls := d.controls()
		switch {
		case d.Spec.Replicas == 0 && (controls || e.serves(d.ref, false)):
			f := e.report(ScaledToZero, d.ref, cmp.Or(api, d.api()), "it has no replicas").fix("Scale it up.").run(kubectl("scale", d.ref).with("--replicas=1"))
			if e.edited(d.ref, "replicas") {
				f.after(d.ref, HandEdited)
			}
		case controls && d.Status.AvailableReplicas == 0:
			e.report(ControllerDown, d.ref, api, "it has no pod available, so nothing that it runs makes progress").
				fix("Its log says why. If that cause is gone, restart it.").run(restart(d.ref)).look(kubectl("logs", d.ref)).afterWorkload(d.ref)
		}
	}
}

type pod struct {
	object
	Spec   corev1.PodSpec
	Status corev1.PodStatus
}

// workload is what a user would change in order to change the pod.
func (p *pod) workload() release.Ref {
	owner := metav1.GetControllerOf(p)
	catalog := cmp.Or(p.Labels[labelV0Catalog], p.Labels["catalogsource."+groupV0+"/update"])
	switch hash := p.Labels["pod-template-hash"]; {
	case catalog != "":
		return v0Ref(v1alpha1.CatalogSourceKind, p.Namespace, catalog)
	case owner == nil:
		return p.ref
	case owner.Kind == "ReplicaSet" && hash != "":
		return deploymentRef(p.Namespace, strings.TrimSuffix(owner.Name, "-"+hash))
	}
	return ownerRef(p.Namespace, *owner)
}

// pull is an image that a workload cannot pull.
type pull struct {
	workload, pod release.Ref
	api           API
	image         string
	trouble       ready.Trouble
}

// readPulls keeps one pod of each workload. A pod that waits for an image is Pending, so no other is listed.
func (r *reader) readPulls(ctx context.Context) {
	known := map[release.Ref]bool{}
	each(ctx, r, query{kind: "Pod", fields: "status.phase=Pending"}, func(p *pod) {
		for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			if c.State.Waiting == nil || p.DeletionTimestamp != nil || known[p.workload()] ||
				!slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}, c.State.Waiting.Reason) {
				continue
			}
			known[p.workload()] = true
			trouble := ready.TroubleOf(&corev1.Pod{ObjectMeta: p.ObjectMeta, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: c.Name, State: c.State}}}})
			r.pulls = append(r.pulls, pull{workload: p.workload(), pod: p.ref, api: p.api(), image: c.Image, trouble: trouble})
		}
	})
}

func (e *exam) checkPulls() {
	for _, p := range e.pulls {
		api, ours := p.api, e.installOf(p.workload) != nil || e.serves(p.workload, true)
		if d := e.deployments[p.workload]; d != nil {
			controlled, controls := d.controls()
			api, ours = cmp.Or(d.api(), controlled, api), ours || controls
		}
		if p.workload.Group == groupV0 {
			api = V0
		}
		f := e.report(ImagePullFailing, p.workload, api, "it cannot pull %s: %s", p.image, p.trouble.Message).look(kubectl("describe", p.pod))
		if p.trouble.Terminal {
			f.fix("Correct the image's name, or publish or mirror it.")
		} else {
			f.fix("Check that the nodes can reach the registry, and that the pod has a pull secret for it.")
		}
		if !ours && api == "" {
			f.Severity = finding.Note
		}
		if e.edited(p.workload, "image") {
			f.after(p.workload, HandEdited)
		} else if i := e.installOf(p.workload); p.trouble.Terminal && i != nil && i.latest.Info.Manager == nil && i.Previous() != nil {
			f.adviseGoingBack(i, i.Previous())
		}
	}
}

package plan

import (
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// review settles one object's row with the server's verdict on it.
func (d *Draft) review(o *object, verdict Verdict) {
	if o.External {
		d.reviewExternal(o)
	}
	if o.write.Manifest == nil || d.excuses(o, verdict) {
		verdict = Verdict{}
	}
	for _, warning := range verdict.Warnings {
		d.note(ServerWarning.On(o.String(), "%s", warning))
	}
	o.clear(verdict)
	d.note(o.write.Findings...)
	switch {
	case o.live != nil && o.live.GetDeletionTimestamp() != nil && o.IsDataKind():
		d.note(terminating(o.Ref))
	case o.live != nil && o.live.GetDeletionTimestamp() != nil:
		o.row.Action, o.row.Note = Replace, "it is being deleted"
	case verdict.Immutable && !o.IsDataKind():
		d.replace(o, verdict.Refusal)
		o.showSuccessor(verdict.Successor)
	case verdict.Refusal != "":
		d.note(Rejected.On(o.String(), "%s", verdict.Refusal).
			WithFix("Correct the source, or the rights or policy that refuse it."))
	case o.staysHeadless():
		d.replace(o, "spec.clusterIP: the server keeps None, so the Service would stay headless")
	case ready.EndedBadly(o.live):
		o.row.Action, o.row.Note = Replace, "it failed, and is run again"
	case verdict.Result != nil:
		d.reviewResult(o, verdict)
		o.noteOverwritten(verdict.Result)
	default:
		if verdict.Silence != "" {
			d.note(NotPreviewed.On(o.String(), "%s", verdict.Silence).WithFix("The apply is retried until %s.", remedy.Timeout))
		}
		if o.write.After != nil && !o.IsCRD() {
			o.row.Diff = fields.Diff(o.live, o.write.After)
		}
		o.noteOverwritten(o.write.After)
	}
}

func terminating(ref release.Ref) finding.Finding {
	f := effect.Terminating.On(ref.String(), "is being deleted")
	if ref.IsCore("PersistentVolumeClaim") {
		return f.WithFix(effect.LetClaimGo)
	}
	return f.WithFix("Wait until it is gone; if it is stuck, look at its finalizers and conditions.")
}

func (d *Draft) reviewResult(o *object, verdict Verdict) {
	if ignored := fields.Ignored(o.write.Manifest, o.live, verdict.Result); len(ignored) > 0 && len(o.obstacles) == 0 {
		d.note(ChangeIgnored.On(o.String(), "the server accepts the manifest, and does not store what it sets in %s", prose.Some(ignored, 3)).
			WithFix("A feature gate may be off, or an admission webhook may undo it. Change that, or take the field out of the source."))
	}
	if o.live == nil {
		return
	}
	o.row.Diff = fields.Diff(o.live, verdict.Result)
	if keepsPods := o.Kind == "ReplicaSet" || o.Kind == "ReplicationController"; keepsPods && o.IsBuiltIn() && valueAt(o.live, "spec", "replicas") != int64(0) &&
		!reflect.DeepEqual(valueAt(o.live, "spec", "template"), valueAt(verdict.Result, "spec", "template")) {
		d.note(ChangeIgnored.On(o.String(), "a %s does not roll, so its running pods keep the old template", o.Kind).WithFix("Delete them when it suits you, or use a Deployment."))
	}
	if startsRecreating(o.live, verdict.Result) {
		o.row.remark("its new strategy stops all its pods before it starts any")
	}
	d.noteReadKeys(o)
	if o.IsCore("Secret") {
		d.noteKeys(o)
	} else if unmounted := minus(dataMounts(o.live), dataMounts(verdict.Result)); len(unmounted) > 0 {
		o.row.remark("no longer mounts " + prose.Some(unmounted, 3))
	}
	if o.row.Action == Update && len(o.write.Drift) > 0 && len(o.row.Diff) == 0 {
		// The server drops or rewrites those fields, so applying again would change nothing.
		o.write, o.row = Write{}, Change{}
	}
	if o.row.Action == Update && !d.by.Revised && len(o.write.Drift) == 0 && len(o.row.Diff) > 0 && !o.issued {
		var paths []string
		for _, difference := range o.row.Diff {
			paths = append(paths, difference.Path)
		}
		o.row.remark("changes " + prose.Some(paths, 3))
	}
}

// startsRecreating reports whether one write both takes a workload to the strategy Recreate and rolls its pods.
func startsRecreating(live, after *unstructured.Unstructured) bool {
	recreates := func(u *unstructured.Unstructured) bool { return text(u, "spec", "strategy", "type") == "Recreate" }
	return release.RefOf(live).IsWorkload() && !recreates(live) && recreates(after) &&
		!reflect.DeepEqual(valueAt(live, "spec", "template"), valueAt(after, "spec", "template"))
}

// alternatives is the fields of Kubernetes' own kinds that are one of several forms of a setting, or that
// contain nothing but such a form and its tuning. The server calls some of those clashes merely invalid.
var alternatives = strings.Fields(`.rollingUpdate .value .valueFrom .configMapKeyRef .secretKeyRef .fieldRef .resourceFieldRef .configMapRef .secretRef
	.exec .httpGet .tcpSocket .grpc .sleep .livenessProbe .readinessProbe .startupProbe .preStop .postStart .lifecycle
	.minAvailable .maxUnavailable .sessionAffinityConfig .externalTrafficPolicy .localhostProfile`)

// clear has the write remove the values that the server refuses beside the manifest. A default or
// another form of the same setting just goes. Anything else that someone has set is data.
func (o *object) clear(verdict Verdict) {
	if len(verdict.Cleared) == 0 {
		return
	}
	var paths []string
	for _, sibling := range verdict.Cleared {
		paths = append(paths, sibling.Path)
		alternative := verdict.Exclusive || slices.Contains(alternatives, path.Ext(sibling.Path))
		if sibling.Foreign && (!alternative || !o.IsBuiltIn() || o.IsCore("Secret") || o.IsCore("ConfigMap")) {
			o.lost = append(o.lost, sibling.Path)
		}
	}
	o.cleared = verdict.Cleared
	o.decide()
	o.row.remark("clears " + prose.Some(paths, 3))
}

// staysHeadless is true of a change that the server accepts and ignores: it fills in a Service's old address.
func (o *object) staysHeadless() bool {
	if !o.IsCore("Service") || o.write.After == nil || text(o.live, "spec", "clusterIP") != "None" || text(o.write.After, "spec", "type") == "ExternalName" {
		return false
	}
	return slices.Contains(o.write.Removed, "spec.clusterIP") || valueAt(o.Manifest, "spec", "clusterIP") == ""
}

// remark adds to a row's note.
func (c *Change) remark(notes ...string) { c.Note = joinNotes(append([]string{c.Note}, notes...)...) }

// charge adds a cost to a row's note.
func (c *Change) charge(cost string) {
	c.remark(cost)
	c.Costs = append(c.Costs, cost)
}

func joinNotes(notes ...string) string {
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
}

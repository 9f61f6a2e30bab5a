package plan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// subscripts also matches the hyphen of service-account.
var subscripts = regexp.MustCompile(`\[[^\]]*\]|-`)

// userOf names an object that the install still wants, or one that it keeps, and that cannot do without a Secret, a ConfigMap, an account or a
// class, or returns "". A chart stops rendering its own Secret when it is told to use an existing one, even if that is the same.
func (d *Draft) userOf(ref release.Ref) string {
	isClass := isClass(ref)
	if !generated.HasKeys(ref) && !ref.IsCore("ServiceAccount") && !isClass {
		return ""
	}
	for o := range d.objects {
		after := cmp.Or(o.write.After, o.live, o.Manifest)
		if (isClass || o.Namespace == ref.Namespace) && !o.IsCRD() && (refersTo(after, ref) || keepsOldPods(after) && refersTo(o.live, ref)) {
			return o.String()
		}
	}
	for _, entry := range d.state.Record.Inventory {
		live := d.state.Live[entry.Ref]
		kept := live != nil && !entry.IsCRD() && !entry.Hook && !d.plan.Options.DeleteKept && d.find(entry.Ref) == nil && (entry.Keep || keptByPolicy(live))
		if kept && (isClass || entry.Namespace == ref.Namespace) && refersTo(live, ref) {
			return entry.String()
		}
	}
	return ""
}

func refersTo(object *unstructured.Unstructured, ref release.Ref) bool {
	fields := generated.FieldsOf(object)
	for path, field := range fields {
		if field.Text != ref.Name || fields[path[:strings.LastIndexByte(path, '.')+1]+"optional"].Text == "true" {
			continue
		}
		if words := strings.ToLower(subscripts.ReplaceAllString(path, "")); strings.Contains(words, strings.ToLower(ref.Kind)) && !strings.HasSuffix(words, "key") {
			return true
		}
	}
	return false
}

// keepsOldPods reports whether some of a workload's pods stay on their template until a person acts, or a Job ends.
func keepsOldPods(workload *unstructured.Unstructured) bool {
	partition, _ := valueAt(workload, "spec", "updateStrategy", "rollingUpdate", "partition").(int64)
	return partition > 0 || text(workload, "spec", "updateStrategy", "type") == "OnDelete" || valueAt(workload, "spec", "paused") == true ||
		workload.GetKind() == "CronJob" && valueAt(workload, "status", "active") != nil
}

func isClass(ref release.Ref) bool { return ref.IsBuiltIn() && strings.HasSuffix(ref.Kind, "Class") }

// Storage stands for the cluster's volumes and storage classes, where Users has a namespace.
const Storage = "/storage"

// outsideUserOf is userOf for the objects that are not the install's.
func (d *Draft) outsideUserOf(ref release.Ref) string {
	if !generated.HasKeys(ref) && !ref.IsCore("ServiceAccount") && !isClass(ref) || d.plan.Options.DeleteKept {
		return ""
	}
	places := []string{ref.Namespace}
	if ref.IsCore("Secret") {
		places = append(places, Storage)
	}
	for _, place := range places {
		users, read := d.state.Users[place]
		if !read {
			d.lack.add(Lack{Users: []string{place}})
		}
		for _, user := range users {
			if d.outlasts(user) && refersTo(user, ref) && (place != Storage || mentions(user, ref.Namespace)) {
				return release.RefOf(user).String()
			}
		}
	}
	return ""
}

// outlasts reports whether an object stays as it is. The plan has read those that it changes, prunes or takes over.
func (d *Draft) outlasts(object *unstructured.Unstructured) bool {
	ref, owners := release.RefOf(object), release.MarkOf(object).Owners
	if slices.ContainsFunc(owners, func(id release.ID) bool { return slices.Contains(d.plan.Options.Preceding, id) }) {
		return false
	}
	return d.state.Live[ref] == nil || ref.IsDataKind() || slices.ContainsFunc(owners, func(id release.ID) bool { return id != d.by.ID }) && d.find(ref) == nil
}

// mentions also accepts a storage class's template, which may stand for any namespace.
func mentions(object *unstructured.Unstructured, namespace string) bool {
	for _, field := range generated.FieldsOf(object) {
		if field.Text == namespace || strings.HasPrefix(field.Text, "${") {
			return true
		}
	}
	return false
}

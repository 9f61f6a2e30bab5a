package plan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// subscripts also matches the hyphen of service-account.
var subscripts = regexp.MustCompile(`\[[^\]]*\]|-`)

// neededBecause says why a Secret, a ConfigMap, an account or a class that leaves the install must stay, or returns "".
func (d *Draft) neededBecause(l *leaver) string {
	if !generated.HasKeys(l.Ref) && !l.IsCore("ServiceAccount") && !isClass(l.Ref) {
		return ""
	}
	user, unseen := d.userOf(l.Ref), []string(nil)
	if user == "" && !d.plan.Options.DeleteKept && l.Against(l.live).Action == Delete {
		user, unseen = d.outsideUserOf(l.Ref)
	}
	switch {
	case user != "":
		return user + " still refers to it"
	case len(unseen) > 0:
		return "you may not list " + prose.Some(unseen, 3) + ", which may refer to it"
	}
	return ""
}

// userOf names an object that the install still wants, or one that it keeps, and that cannot do without another, or returns "".
// A chart stops rendering its own Secret when it is told to use an existing one, even if that is the same.
func (d *Draft) userOf(ref release.Ref) string {
	isClass := isClass(ref)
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

// noteReadKeys says when a Secret or a ConfigMap loses a key without which one of the install's workloads can start no pod.
func (d *Draft) noteReadKeys(o *object) {
	if !generated.HasKeys(o.Ref) {
		return
	}
	for _, path := range o.write.Removed {
		key, isKey := generated.KeyOf(path)
		for user := range d.objects {
			if isKey && user.IsWorkload() && user.Namespace == o.Namespace && generated.FieldsOf(user.Manifest).ReadsKey(o.Name, key) {
				o.row.remark(user.String() + " can start no pod without " + path)
				break
			}
		}
	}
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

// UserScope is where to look for the users of an object: in a namespace, in all if that is empty, or among volumes and storage classes.
type UserScope struct {
	Namespace string
	Storage   bool
}

// Users is the objects in a scope that may refer to others. Unseen is the resources that may not be listed there.
type Users struct {
	Objects []*unstructured.Unstructured
	Unseen  []string
}

// outsideUserOf is userOf for the objects that are not the install's. If it finds none, it returns the resources in which it could not look.
func (d *Draft) outsideUserOf(ref release.Ref) (user string, unseen []string) {
	scopes := []UserScope{{Namespace: ref.Namespace}}
	if ref.IsCore("Secret") {
		scopes = append(scopes, UserScope{Storage: true})
	}
	for _, scope := range scopes {
		users, read := d.state.Users[scope]
		if !read {
			d.lack.add(Lack{Users: []UserScope{scope}})
		}
		for _, object := range users.Objects {
			if d.outlasts(object) && refersTo(object, ref) && (!scope.Storage || mentions(object, ref.Namespace)) {
				return release.RefOf(object).String(), nil
			}
		}
		// A namespace's administrator can never list volumes. One that needs a Secret of theirs has its claim there.
		if len(users.Unseen) > 0 && (!scope.Storage || d.mayHaveClaims(ref.Namespace)) {
			unseen = append(unseen, users.Unseen...)
		}
	}
	return "", unseen
}

func (d *Draft) mayHaveClaims(namespace string) bool {
	claims, read := d.state.Claims[namespace]
	if !read {
		d.lack.add(Lack{Claims: []string{namespace}})
	}
	return claims == nil || len(claims) > 0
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

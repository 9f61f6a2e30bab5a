package dependents

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/manifest/edit"
	"github.com/davit-k8s/davit/internal/release"
)

// Repairer moves owner references and Helm's records off versions that go. Each write can be repeated.
type Repairer struct {
	Client *kube.Client
	Consent
	// Save is given Helm's records before they are changed, and with SavesOwned the owned objects too.
	Save       func(context.Context, ...backup.Object) error
	SavesOwned bool
}

// Repair looks again, since an operator may have made more objects since the plan.
func (r Repairer) Repair(ctx context.Context, changes ...Change) error {
	crds := make([]*versions.CRD, len(changes))
	for i, change := range changes {
		crds[i] = change.Next
	}
	r.Client.Forget()
	found, err := Find(ctx, r.Client, crds...)
	if err != nil {
		return err
	}
	// Everything is saved before anything is written, since one record may name several of the kinds.
	var wanted []backup.Object
	var writes []func(context.Context) error
	releases := map[*helmRelease]bool{}
	for _, change := range changes {
		for _, d := range found.Stranded(change) {
			if d.Role == OwnerReference && r.Owners {
				writes = append(writes, func(ctx context.Context) error { return r.repairOwners(ctx, d, change) })
				if r.SavesOwned {
					wanted = append(wanted, backup.Object{Resource: d.resource, Namespace: d.Object.Namespace, Name: d.Object.Name})
				}
			} else if d.Role.InHelm() && r.Helm {
				rel := found.helm[release.ID{Namespace: d.Object.Namespace, Name: d.Object.Name}]
				if releases[rel] {
					continue
				}
				releases[rel], writes = true, append(writes, func(ctx context.Context) error { return r.repairHelm(ctx, rel, changes) })
				for _, rev := range rel.revisions {
					wanted = append(wanted, backup.Object{Resource: rev.resource, Namespace: rev.ref.Namespace, Name: rev.ref.Name})
				}
			}
		}
	}
	if len(wanted) > 0 {
		if err := r.Save(ctx, wanted...); err != nil {
			return err
		}
	}
	return kube.Each(ctx, writes, func(ctx context.Context, write func(context.Context) error) error { return write(ctx) })
}

func retriable(err error) bool { return apierrors.IsConflict(err) || kube.Transient(err) }

func (r Repairer) repairOwners(ctx context.Context, d Dependent, change Change) error {
	resource := d.resource
	if !d.Object.IsBuiltIn() {
		// A write through another version could drop fields.
		switch crd, err := migrate.Get(ctx, r.Client, resource.GroupResource().String()); {
		case err == nil:
			resource = versions.Resource(crd, versions.Readable(crd))
		case !apierrors.IsNotFound(err):
			return err
		}
	}
	store := r.Client.Metadata.Resource(resource).Namespace(d.Object.Namespace)
	err := kube.RetryIf(ctx, retriable, func() error {
		live, err := store.Get(ctx, d.Object.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for i, owner := range live.OwnerReferences {
			if named := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind); named.GroupKind() == convert.KindOf(change.Next) && slices.Contains(change.Leaving, named.Version) {
				live.OwnerReferences[i].APIVersion = versions.APIVersion(change.Next, versions.Readable(change.Next))
			}
		}
		patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": live.ResourceVersion, "ownerReferences": live.OwnerReferences}})
		if err == nil {
			_, err = store.Patch(ctx, live.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: migrate.FieldManager})
		}
		return err
	})
	if ctrlclient.IgnoreNotFound(err) != nil {
		return fmt.Errorf("repair the owner references of %s: %w", d.Name(), err)
	}
	return nil
}

// repairHelm leaves an earlier revision as it is if a rollback to it would then lose a value. The current ones go last, since they tell that the work is done.
func (r Repairer) repairHelm(ctx context.Context, rel *helmRelease, changes []Change) error {
	earlier, converters := rel.earlier(), make([]*convert.Converter, len(changes))
	for i, change := range changes {
		converters[i] = change.converter(r.Rules)
		converters[i].Live = func(ctx context.Context, ref release.Ref) (map[string]any, error) {
			return r.live(ctx, change.Next, cmp.Or(ref.Namespace, rel.revisions[0].ref.Namespace), ref.Name)
		}
	}
	for i, rev := range slices.Concat(earlier, rel.current()) {
		err := kube.RetryIf(ctx, retriable, func() error {
			stored, err := rev.read(ctx, r.Client)
			if err != nil {
				return err
			}
			texts := stored.texts()
			for at, change := range changes {
				var harms finding.List
				converters[at].ClientSide = string(stored.fields["apply_method"]) != `"ssa"`
				if texts, harms, err = converted(ctx, converters[at], texts); err != nil || len(harms) > 0 && i < len(earlier) {
					return err
				}
				texts = change.inCRD(texts)
			}
			if slices.Equal(texts, stored.texts()) {
				return nil
			}
			updated, err := stored.with(texts)
			if err == nil {
				_, err = r.Client.In(rev.resource, rev.ref.Namespace).Update(ctx, updated, metav1.UpdateOptions{FieldManager: migrate.FieldManager})
			}
			return err
		})
		if ctrlclient.IgnoreNotFound(err) != nil {
			return fmt.Errorf("repair Helm's record %s: %w", rev.ref, err)
		}
	}
	return nil
}

func (r Repairer) live(ctx context.Context, crd *versions.CRD, namespace, name string) (map[string]any, error) {
	if crd.Spec.Scope != apiextensionsv1.NamespaceScoped {
		namespace = ""
	}
	object, err := r.Client.Get(ctx, versions.Resource(crd, versions.Readable(crd)), namespace, name)
	if object == nil {
		return nil, err
	}
	return object.Object, nil
}

// inCRD makes the change to the CRD itself, where a chart has that among its templates. A rollback would otherwise bring back a schema that prunes the objects.
func (c Change) inCRD(texts []string) []string {
	next := fence.Without(c.Next)
	if slices.Contains(c.Leaving, versions.Storage(next)) {
		next = versions.WithStorage(next, versions.Readable(next))
	}
	texts = slices.Clone(texts)
	for i, text := range texts {
		var parts []string
		for _, part := range edit.Split(text) {
			parts = append(parts, c.withVersions(part, next))
		}
		texts[i] = strings.Join(parts, "")
	}
	return texts
}

// withVersions returns any document as it is, unless that is the CRD and serves a version that goes.
func (c Change) withVersions(document string, next *versions.CRD) string {
	if !strings.Contains(document, next.Name) {
		return document
	}
	objects, err := manifest.ParseObjects("", []byte(document))
	if err != nil || len(objects) != 1 || release.RefOf(objects[0]) != release.CRDRef(next.Name) {
		return document
	}
	recorded, err := versions.FromUnstructured(objects[0])
	if err != nil || !slices.ContainsFunc(c.Leaving, func(name string) bool { return versions.Serves(recorded, name) }) {
		return document
	}
	objects[0].Object["spec"].(map[string]any)["versions"] = next.Spec.Versions
	text, err := manifest.Marshal(objects[0].Object)
	if err != nil {
		return document
	}
	return helmHeader.FindString(document) + string(text)
}

// helmHeader matches the marker and the comment that Helm puts before each document.
var helmHeader = regexp.MustCompile(`^(?:(?:---|#.*)\n)*`)

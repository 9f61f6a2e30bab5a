package adopt

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
)

// helmLimit bounds a Helm release, unpacked.
const helmLimit = 256 << 20

func upstreamFinalizer(name string) bool { return strings.HasPrefix(name, api.Group+"/") }

func (s *survey) surveyV1(ctx context.Context) error {
	extensions, err := all[api.ClusterExtension](ctx, s, extensionKind, "")
	if err != nil {
		return err
	}
	for _, e := range extensions {
		if e.Spec.Source.Catalog == nil {
			continue
		}
		o := &Operator{ID: e.InstallID(), API: "v1", handle: model.ExtensionRef(e)}
		s.guardDeletion(o.handle, e.DeletionTimestamp != nil && slices.ContainsFunc(e.Finalizers, upstreamFinalizer))
		done, err := s.recorded(ctx, o.ID)
		if err != nil {
			return err
		}
		if done && slices.Contains(e.Finalizers, api.Finalizer) {
			continue
		}
		if done || slices.ContainsFunc(s.operators, func(other *Operator) bool { return other.ID == o.ID && other.found != nil }) {
			s.findings = append(s.findings, plan.DrivenElsewhere.On(o.handle.String(), "another object installs package %s in namespace %s too", o.Name, o.Namespace).
				WithFix("Remove one of the two with upstream OLM first."))
			continue
		}
		s.operators = append(s.operators, o)
		if err := s.addV1(ctx, o, e); err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) addV1(ctx context.Context, o *Operator, e *api.ClusterExtension) error {
	o.note(o.handle, map[string]string{string(olm.HoldUpgrade): ""})
	if e.Status.Install == nil {
		cause := "upstream has not installed it, and davit would try"
		if c := meta.FindStatusCondition(e.Status.Conditions, api.TypeProgressing); c != nil {
			cause += ". Upstream said: " + c.Message
		}
		o.hold(olm.HoldRetry, cause)
		return nil
	}
	objects, err := s.gather(ctx, o.ID, func(candidate entry) bool { return s.ofExtension(candidate, e) })
	if err != nil {
		return err
	}
	if o.found, err = model.ExtensionAsFound(e, objects); err != nil {
		return err
	}
	o.Version, o.Objects = o.found.Version, len(objects)
	o.note(o.handle, map[string]string{olm.AsFoundAnnotation: "true"})
	wanted := o.found
	switch last, err := s.helmRelease(ctx, e); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		o.hold(olm.HoldRetry, fmt.Sprintf("its Helm record cannot be read, so hand edits are unknown: %v", err))
	case last.Info.Status != "deployed":
		o.hold(olm.HoldRetry, fmt.Sprintf("its last Helm release is %s, and davit would install %s again", last.Info.Status, o.found.Origin.Bundle))
	default:
		wanted = &release.Release{Components: []release.Component{{Objects: last.objects}}}
	}
	return s.judge(ctx, o, wanted, e.Account())
}

// ofExtension counts the Secret that cert-manager fills for the extension: davit's certificate takes its place.
func (s *survey) ofExtension(candidate entry, e *api.ClusterExtension) bool {
	if name := candidate.meta.Annotations["cert-manager.io/certificate-name"]; candidate.Kind == "Secret" && name != "" {
		return slices.ContainsFunc(s.entries, func(other entry) bool {
			return other.Kind == "Certificate" && other.Namespace == candidate.Namespace && other.Name == name && s.ofExtension(other, e)
		})
	}
	labels := candidate.meta.Labels
	// Elsewhere it has only the roles for the namespace that it watches.
	inPlace := cmp.Or(candidate.Namespace, e.Spec.Namespace) == e.Spec.Namespace || candidate.Group == rbacv1.GroupName && metav1.IsControlledBy(candidate.meta, e)
	return inPlace && labels[api.LabelOwnerKind] == api.KindExtension && labels[api.LabelOwnerName] == e.Name
}

// helmRelease is the little that is needed of upstream's record.
type helmRelease struct {
	Info     struct{ Status string }
	Manifest string

	objects []release.Object
}

// helmRelease reads an extension's newest one. It is gzipped JSON, split over an index and the chunks that this names.
func (s *survey) helmRelease(ctx context.Context, e *api.ClusterExtension) (*helmRelease, error) {
	indexes := slices.DeleteFunc(slices.Clone(s.entries), func(index entry) bool {
		return index.Kind != "Secret" || index.Namespace != v1Namespace || !metav1.IsControlledBy(index.meta, e) || index.meta.Labels["version"] == ""
	})
	if len(indexes) == 0 {
		return nil, fmt.Errorf("there is none in namespace %s", v1Namespace)
	}
	revision := func(index entry) int {
		number, _ := strconv.Atoi(index.meta.Labels["version"])
		return number
	}
	store := s.cluster.Typed.CoreV1().Secrets(v1Namespace)
	index, err := store.Get(ctx, slices.MaxFunc(indexes, func(a, b entry) int { return revision(a) - revision(b) }).Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var more []string
	if err := json.Unmarshal(index.Data["extraChunks"], &more); err != nil {
		return nil, err
	}
	data := index.Data["chunk"]
	for _, name := range more {
		chunk, err := store.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		data = append(data, chunk.Data["chunk"]...)
	}
	text, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	last := &helmRelease{}
	if err := json.NewDecoder(io.LimitReader(text, helmLimit)).Decode(last); err != nil {
		return nil, err
	}
	manifests, err := manifest.ParseObjects(index.Name, []byte(last.Manifest))
	last.objects = release.ObjectsOf(manifests...)
	return last, err
}

// detach lets an extension's CRDs outlive it, and only then swaps upstream's finalizers for davit's.
func (s *survey) detach(ctx context.Context, o *Operator) error {
	isOwner := func(owner metav1.OwnerReference) bool {
		return owner.Kind == api.KindExtension && owner.Name == o.handle.Name
	}
	for _, e := range s.entries {
		if !e.IsDataKind() || !slices.ContainsFunc(e.meta.OwnerReferences, isOwner) {
			continue
		}
		if err := s.edit(ctx, e.Ref, func(u *unstructured.Unstructured) {
			u.SetOwnerReferences(slices.DeleteFunc(u.GetOwnerReferences(), isOwner))
		}); err != nil {
			return err
		}
	}
	return s.edit(ctx, o.handle, func(e *unstructured.Unstructured) {
		dropFinalizers(upstreamFinalizer)(e)
		controllerutil.AddFinalizer(e, api.Finalizer)
	})
}

package dependents

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/manifest/edit"
	"github.com/davit-k8s/davit/internal/release"
)

// helmRelease is where a release's revisions are, oldest first.
type helmRelease struct{ revisions []*revision }

// revision is one of Helm's records.
type revision struct {
	resource schema.GroupVersionResource
	ref      release.Ref
	number   int
	status   string
	// texts is its manifest and its hooks'. It is read only for one that Helm's next command starts from.
	texts []string
}

// current returns the revisions that an upgrade or an uninstall starts from: the newest, and the last that was deployed.
func (r *helmRelease) current() []*revision {
	newest := r.revisions[len(r.revisions)-1]
	if newest.status == "uninstalled" {
		return nil
	}
	for _, earlier := range slices.Backward(r.revisions) {
		if earlier.status == "deployed" {
			return slices.Compact([]*revision{earlier, newest})
		}
	}
	return []*revision{newest}
}

func (f *Found) findHelm(ctx context.Context, c *kube.Client) error {
	releases := map[release.ID]*helmRelease{}
	for _, kind := range []string{"Secret", "ConfigMap"} {
		resource := corev1.SchemeGroupVersion.WithResource(strings.ToLower(kind) + "s")
		var list *metav1.PartialObjectMetadataList
		err := kube.Retry(ctx, func() (err error) {
			list, err = c.Metadata.Resource(resource).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm"})
			return err
		})
		if apierrors.IsForbidden(err) {
			f.miss(resource.GroupResource())
			continue
		} else if err != nil {
			return fmt.Errorf("list Helm's records: %w", err)
		}
		for _, item := range list.Items {
			// A chart may give its own objects the same labels.
			if id := (release.ID{Namespace: item.Namespace, Name: item.Labels["name"]}); strings.HasPrefix(item.Name, "sh.helm.release.") {
				number, _ := strconv.Atoi(item.Labels["version"])
				releases[id] = cmp.Or(releases[id], &helmRelease{})
				releases[id].revisions = append(releases[id].revisions, &revision{
					resource: resource, ref: release.Ref{Kind: kind, Namespace: item.Namespace, Name: item.Name}, number: number, status: item.Labels["status"],
				})
			}
		}
	}
	for id, r := range releases {
		slices.SortFunc(r.revisions, func(a, b *revision) int { return cmp.Compare(a.number, b.number) })
		if err := f.readHelm(ctx, c, id, r); err != nil {
			return err
		}
	}
	return nil
}

// readHelm reads the earlier revisions only of a release that has objects of the CRDs now, or that is uninstalled and so has nothing else.
func (f *Found) readHelm(ctx context.Context, c *kube.Client, id release.ID, r *helmRelease) error {
	for _, rev := range slices.Concat(r.current(), r.earlier()) {
		role := HelmHistory
		if slices.Contains(r.current(), rev) {
			role = HelmRelease
		} else if f.helm[id] == nil && len(r.current()) > 0 {
			return nil
		}
		stored, err := rev.read(ctx, c)
		if err != nil {
			return err
		}
		known := len(f.List)
		for _, text := range stored.texts() {
			named, defined := f.namedIn(text)
			for _, kind := range named {
				f.Add(role, release.Ref{Namespace: id.Namespace, Name: id.Name}, kind)
			}
			for _, kind := range defined {
				f.Add(HelmHistory, release.Ref{Namespace: id.Namespace, Name: id.Name}, kind)
			}
		}
		if len(f.List) > known {
			if f.helm[id] = r; role == HelmRelease {
				rev.texts = stored.texts()
			}
		}
	}
	return nil
}

func (r *helmRelease) earlier() []*revision {
	return slices.DeleteFunc(slices.Clone(r.revisions), func(rev *revision) bool { return slices.Contains(r.current(), rev) })
}

// namedIn returns the kinds of those manifests of a text that may be the CRDs' objects, and the kinds that its own copies of the CRDs serve.
func (f *Found) namedIn(text string) (named, defined []schema.GroupVersionKind) {
	for _, part := range edit.Split(text) {
		if !slices.ContainsFunc(slices.Collect(maps.Values(f.crds)), func(crd *versions.CRD) bool {
			return strings.Contains(part, crd.Spec.Group+"/") || strings.Contains(part, crd.Name)
		}) {
			continue
		}
		// What Helm has applied parses, and a hook that does not can never run.
		documents, _ := manifest.Parse("", []byte(part), manifest.Lenient)
		for _, d := range manifest.Items(documents) {
			fields, _ := d.Value.(map[string]any)
			object := &unstructured.Unstructured{Object: fields}
			if named = append(named, object.GroupVersionKind()); !release.RefOf(object).IsCRD() {
				continue
			}
			if crd, err := versions.FromUnstructured(object); err == nil {
				for _, version := range versions.Served(crd) {
					defined = append(defined, convert.KindOf(crd).WithVersion(version))
				}
			}
		}
	}
	return named, defined
}

// record is the content of a revision, with every field that davit does not change kept as it is. The zero value has no texts.
type record struct {
	live   *unstructured.Unstructured
	fields map[string]json.RawMessage
	hooks  []map[string]json.RawMessage
}

// read gives an empty record for one that has gone, or that Helm could not read either.
func (r *revision) read(ctx context.Context, c *kube.Client) (stored record, err error) {
	err = kube.Retry(ctx, func() (err error) {
		stored.live, err = c.Get(ctx, r.resource, r.ref.Namespace, r.ref.Name)
		return err
	})
	if err != nil {
		return record{}, fmt.Errorf("read Helm's record %s: %w", r.ref, err)
	}
	if stored.live == nil || stored.decode() != nil {
		return record{}, nil //nolint:nilerr // It strands nobody.
	}
	return stored, nil
}

func (r *record) decode() error {
	text, _, _ := unstructured.NestedString(r.live.Object, "data", "release")
	packed := base64.NewDecoder(base64.StdEncoding, strings.NewReader(text))
	if r.live.GetKind() == "Secret" {
		packed = base64.NewDecoder(base64.StdEncoding, packed)
	}
	data, err := io.ReadAll(packed)
	if err != nil {
		return err
	}
	// Helm also reads a record that is not compressed.
	var plain io.Reader = bytes.NewReader(data)
	if unpacked, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		plain = io.LimitReader(unpacked, manifest.MaxSize)
	}
	err = json.NewDecoder(plain).Decode(&r.fields)
	if hooks := r.fields["hooks"]; err == nil && hooks != nil {
		err = json.Unmarshal(hooks, &r.hooks)
	}
	return err
}

// parts returns what has a manifest: the release, and then each hook.
func (r record) parts() []map[string]json.RawMessage {
	if r.fields == nil {
		return nil
	}
	return append([]map[string]json.RawMessage{r.fields}, r.hooks...)
}

func (r record) texts() []string {
	texts := make([]string, len(r.parts()))
	for i, part := range r.parts() {
		_ = json.Unmarshal(part["manifest"], &texts[i]) // An empty one is left out.
	}
	return texts
}

// with returns the Secret or the ConfigMap with other texts.
func (r record) with(texts []string) (*unstructured.Unstructured, error) {
	for i, part := range r.parts() {
		part["manifest"], _ = json.Marshal(texts[i]) // Any text encodes.
	}
	if len(r.hooks) > 0 {
		r.fields["hooks"], _ = json.Marshal(r.hooks) // It was decoded from JSON.
	}
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // The level is valid.
	err := cmp.Or(json.NewEncoder(writer).Encode(r.fields), writer.Close())
	text := base64.StdEncoding.EncodeToString(packed.Bytes())
	if r.live.GetKind() == "Secret" {
		text = base64.StdEncoding.EncodeToString([]byte(text))
	}
	updated := r.live.DeepCopy()
	return updated, cmp.Or(err, unstructured.SetNestedField(updated.Object, text, "data", "release"))
}

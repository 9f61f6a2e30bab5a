package record

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

const (
	headType  corev1.SecretType = "davit.dev/record"
	chunkType corev1.SecretType = "davit.dev/record-chunk"
	// HeadLabel selects the heads of all records.
	HeadLabel  = "davit.dev/record"
	chunkLabel = "davit.dev/record-chunk"
	namePrefix = "davit-"
	formatKey  = "format"
	dataKey    = "data"
	// chunkSize leaves room under a Secret's limit of 1 MiB.
	chunkSize = 900 << 10
	// keptBodies and keptFor are enough for the plans of one run.
	keptBodies = 8
	keptFor    = 10 * time.Second
)

// ErrDamaged is wrapped by the error for a record that cannot be read.
var ErrDamaged = errors.New("the record is damaged")

// HeadError is why List could not open a record, and which Secret stores it.
type HeadError struct {
	Secret release.Ref
	Err    error
}

func (e *HeadError) Error() string { return e.Err.Error() }
func (e *HeadError) Unwrap() error { return e.Err }

// Store reads and writes the records in one namespace.
type Store struct {
	client    *kube.Client
	namespace string
	secrets   coreclient.SecretInterface
	bodies    *cache.LRUExpireCache
}

// NewStore returns the store in a namespace, which need not exist yet.
func NewStore(client *kube.Client, namespace string) *Store {
	return &Store{client: client, namespace: namespace, secrets: client.Typed.CoreV1().Secrets(namespace), bodies: cache.NewLRUExpireCache(keptBodies)}
}

// name is readable where it can be, and unique through the key.
func name(id release.ID) string {
	readable := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, id.Namespace+"-"+id.Name)
	return namePrefix + readable[:min(len(readable), 120)] + "-" + id.Key()
}

func chunkName(id release.ID, body Body, index int) string {
	return fmt.Sprintf("%s.%s.%d", name(id), body.Key, index)
}

// Lock takes an install's lock, waiting for any run that has it.
func (s *Store) Lock(ctx context.Context, id release.ID, waiting func(holder string)) (*kube.Lock, error) {
	lock, err := s.client.Lock(ctx, s.namespace, name(id), waiting)
	return lock, s.explain(err)
}

// LockName names the Lease that a run on an install holds.
func LockName(id release.ID) string { return name(id) }

// ClearLocks deletes the locks that dead runs have left on installs with a word in their name or namespace.
func (s *Store) ClearLocks(ctx context.Context, word string, waiting func(holder string)) error {
	matches := func(name string) bool {
		return strings.HasPrefix(name, namePrefix) && strings.Contains(name, "-"+word+"-")
	}
	return s.client.ClearLocksWhere(ctx, s.namespace, matches, waiting)
}

// Holder names the run, living or dead, that has an install's lock. It is empty if none is known to.
func (s *Store) Holder(ctx context.Context, id release.ID) string {
	lease, err := s.client.Typed.CoordinationV1().Leases(s.namespace).Get(ctx, name(id), metav1.GetOptions{})
	if err != nil || lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

// Running reports whether a run has an install's lock and is renewing it.
func (s *Store) Running(ctx context.Context, id release.ID) (bool, error) {
	return s.client.LockRenewed(ctx, s.namespace, name(id))
}

// Get returns an install's record, which is empty if there is none.
func (s *Store) Get(ctx context.Context, id release.ID) (*Record, error) {
	head, err := s.secrets.Get(ctx, name(id), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &Record{Install: id}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the record of %s: %w", id, s.explain(err))
	}
	return Open(head)
}

// List returns every record, by namespace and name. One that cannot be read
// costs only itself: it is in the second result.
func (s *Store) List(ctx context.Context) (records []*Record, unreadable []error, err error) {
	heads, err := s.secrets.List(ctx, metav1.ListOptions{LabelSelector: HeadLabel})
	if err != nil {
		return nil, nil, fmt.Errorf("list install records: %w", s.explain(err))
	}
	for i := range heads.Items {
		if r, err := Open(&heads.Items[i]); err != nil {
			unreadable = append(unreadable, &HeadError{release.Ref{Kind: "Secret", Namespace: s.namespace, Name: heads.Items[i].Name}, err})
		} else {
			records = append(records, r)
		}
	}
	slices.SortFunc(records, func(a, b *Record) int {
		return cmp.Or(cmp.Compare(a.Install.Namespace, b.Install.Namespace), cmp.Compare(a.Install.Name, b.Install.Name))
	})
	return records, unreadable, nil
}

// Open decodes a head.
func Open(head *corev1.Secret) (*Record, error) {
	if format, _ := strconv.Atoi(string(head.Data[formatKey])); format > formatVersion {
		return nil, fmt.Errorf("the record in Secret %s/%s has format %d and this davit reads up to %d; use a newer davit",
			head.Namespace, head.Name, format, formatVersion)
	}
	r := &Record{Stamp: head.ResourceVersion}
	err := decode(head.Data[dataKey], r)
	if err == nil && r.Latest() == nil {
		err = errors.New("it has no revision")
	}
	if err != nil {
		return nil, fmt.Errorf("%w (%w); delete Secret %s/%s and install again, which rebuilds it from the objects' marks",
			ErrDamaged, err, head.Namespace, head.Name)
	}
	return r, nil
}

// Release reads a revision's Release.
func (s *Store) Release(ctx context.Context, id release.ID, rev *Revision) (*release.Release, error) {
	data, err := s.body(ctx, id, rev.Body)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read revision %d of %s: %w", rev.Number, id, s.explain(err))
	}
	rel := &release.Release{}
	if err == nil {
		err = decodeRelease(data, rel)
	}
	if err != nil {
		return nil, fmt.Errorf("revision %d of %s: %w (%w); install from the source again", rev.Number, id, ErrDamaged, err)
	}
	return rel, nil
}

// body reads a revision's chunks. A source and then the plan ask for the same ones, whose name fixes their content.
func (s *Store) body(ctx context.Context, id release.ID, body Body) ([]byte, error) {
	key := chunkName(id, body, 0)
	if cached, _ := s.bodies.Get(key); cached != nil {
		data, _ := cached.([]byte)
		return data, nil
	}
	chunks := make([][]byte, body.Chunks)
	err := kube.Each(ctx, indexes(len(chunks)), func(ctx context.Context, i int) error {
		chunk, err := s.secrets.Get(ctx, chunkName(id, body, i), metav1.GetOptions{})
		if err == nil {
			chunks[i] = chunk.Data[dataKey]
		}
		return err
	})
	data := slices.Concat(chunks...)
	if err == nil {
		s.bodies.Add(key, data, keptFor)
	}
	return data, err
}

// PutBody stores a Release. Nothing refers to it until a head is saved.
func (s *Store) PutBody(ctx context.Context, id release.ID, content Content) (Body, error) {
	data, err := content.encode()
	if err != nil {
		return Body{}, err
	}
	chunks := slices.Collect(slices.Chunk(data, chunkSize))
	// Named by content, so a chunk that exists is already right.
	body := Body{Key: digest(data)[:12], Chunks: len(chunks)}
	err = kube.Each(ctx, indexes(len(chunks)), func(ctx context.Context, i int) error {
		chunk := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: chunkName(id, body, i), Labels: map[string]string{chunkLabel: id.Key()}},
			Type:       chunkType,
			Immutable:  new(true),
			Data:       map[string][]byte{dataKey: chunks[i]},
		}
		err := kube.Retry(ctx, func() error {
			_, err := s.secrets.Create(ctx, chunk, metav1.CreateOptions{})
			return err
		})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return Body{}, fmt.Errorf("write the record of %s: %w", id, s.explain(err))
	}
	return body, nil
}

// Save writes a head, provided that nobody else has since it was read.
func (s *Store) Save(ctx context.Context, r *Record) error {
	r.Format = max(r.Format, 1)
	data, err := json.Marshal(r)
	if err == nil {
		data, err = compress(data)
	}
	if err != nil {
		return fmt.Errorf("encode the record of %s: %w", r.Install, err)
	}
	head := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name(r.Install), ResourceVersion: r.Stamp, Labels: map[string]string{HeadLabel: r.Install.Key()}},
		Type:       headType,
		Data:       map[string][]byte{formatKey: []byte(strconv.Itoa(r.Format)), dataKey: data},
	}
	var saved *corev1.Secret
	err = kube.Retry(ctx, func() (err error) {
		if r.Stamp == "" {
			saved, err = s.secrets.Create(ctx, head, metav1.CreateOptions{})
		} else {
			saved, err = s.secrets.Update(ctx, head, metav1.UpdateOptions{})
		}
		return err
	})
	if err != nil {
		// The write may have landed and its reply been lost.
		var readErr error
		if saved, readErr = s.secrets.Get(ctx, head.Name, metav1.GetOptions{}); readErr != nil || !bytes.Equal(saved.Data[dataKey], data) {
			return fmt.Errorf("write the record of %s: %w", r.Install, s.explain(err))
		}
	}
	r.Stamp = saved.ResourceVersion
	return nil
}

// Sweep deletes the chunks that no revision of r refers to.
func (s *Store) Sweep(ctx context.Context, r *Record) error {
	used := map[string]bool{}
	for _, rev := range r.Revisions {
		for i := range rev.Body.Chunks {
			used[chunkName(r.Install, rev.Body, i)] = true
		}
	}
	chunks, err := s.client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(s.namespace).
		List(ctx, metav1.ListOptions{LabelSelector: chunkLabel + "=" + r.Install.Key()})
	if err == nil {
		err = kube.Each(ctx, chunks.Items, func(ctx context.Context, chunk metav1.PartialObjectMetadata) error {
			if used[chunk.Name] {
				return nil
			}
			return s.remove(ctx, chunk.Name)
		})
	}
	if err != nil {
		return fmt.Errorf("remove old revisions of %s: %w", r.Install, err)
	}
	return nil
}

// Delete removes a record. The head goes last, so that a run killed here can be finished.
func (s *Store) Delete(ctx context.Context, id release.ID) error {
	if err := s.Sweep(ctx, &Record{Install: id}); err != nil {
		return err
	}
	if err := s.remove(ctx, name(id)); err != nil {
		return fmt.Errorf("remove the record of %s: %w", id, err)
	}
	return nil
}

func (s *Store) remove(ctx context.Context, name string) error {
	if err := kube.Retry(ctx, func() error { return s.secrets.Delete(ctx, name, metav1.DeleteOptions{}) }); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func (s *Store) explain(err error) error {
	if apierrors.IsForbidden(err) {
		return remedy.Add(err, "Records are Secrets and Leases in namespace %s. Ask for rights there, or name a namespace of your own with %s", s.namespace, remedy.RecordNamespace)
	}
	return err
}

func indexes(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

package adopt

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

const (
	journalName   = "davit-olm-adoption"
	journalKey    = "journal"
	journalFormat = 1
)

var secrets = corev1.SchemeGroupVersion.WithResource("secrets")

type stage string

// The stages. A cluster that has no journal has none.
const (
	adopting stage = "adopting"
	adopted  stage = "adopted"
	undoing  stage = "undoing"
)

// journal is what an undo needs. It is written before anything that it tells of.
type journal struct {
	Format int   `json:"format"`
	Stage  stage `json:"stage"`
	// Stopped is upstream's Deployments, and Saved those of its objects that an undo creates again.
	Stopped []stopped                    `json:"stopped"`
	Saved   []*unstructured.Unstructured `json:"saved"`

	version string
}

type stopped struct {
	release.ID
	Replicas int64 `json:"replicas"`
}

func readJournal(ctx context.Context, cluster *kube.Client) (*journal, error) {
	secret, err := cluster.Typed.CoreV1().Secrets(kube.SystemNamespace).Get(ctx, journalName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &journal{}, nil
	}
	var j *journal
	if err == nil {
		j, err = decodeJournal(secret.Data[journalKey])
	}
	if err != nil {
		return nil, fmt.Errorf("read Secret %s/%s: %w", kube.SystemNamespace, journalName, err)
	}
	j.version = secret.ResourceVersion
	return j, nil
}

func decodeJournal(data []byte) (*journal, error) {
	j := &journal{}
	if err := json.Unmarshal(data, j); err != nil {
		return nil, err
	}
	if j.Format > journalFormat {
		return nil, fmt.Errorf("it has format %d and this davit reads up to %d; use a newer davit", j.Format, journalFormat)
	}
	return j, nil
}

// write fails if another run has written the journal since it was read.
func (j *journal) write(ctx context.Context, cluster *kube.Client, reached stage) error {
	j.Format, j.Stage = journalFormat, reached
	data, err := json.Marshal(j)
	if err != nil {
		return err
	}
	store := cluster.Typed.CoreV1().Secrets(kube.SystemNamespace)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: journalName, ResourceVersion: j.version}, Type: "davit.dev/adoption", Data: map[string][]byte{journalKey: data}}
	if j.version != "" {
		secret, err = store.Update(ctx, secret, metav1.UpdateOptions{})
	} else if err = cluster.EnsureNamespace(ctx, kube.SystemNamespace, nil); err == nil {
		secret, err = store.Create(ctx, secret, metav1.CreateOptions{})
	}
	if err == nil {
		j.version = secret.ResourceVersion
	}
	return err
}

// noteStopped keeps the first count: a later run finds none running.
func (j *journal) noteStopped(deployment *unstructured.Unstructured) {
	id := release.ID{Namespace: deployment.GetNamespace(), Name: deployment.GetName()}
	if !slices.ContainsFunc(j.Stopped, func(s stopped) bool { return s.ID == id }) {
		// An undo hands the cluster to upstream, even if someone had stopped it by hand.
		j.Stopped = append(j.Stopped, stopped{id, max(replicasOf(deployment), 1)})
	}
}

// save keeps the first state: a later run may find davit's.
func (j *journal) save(live *unstructured.Unstructured) {
	if !slices.ContainsFunc(j.Saved, func(saved *unstructured.Unstructured) bool { return release.RefOf(saved) == release.RefOf(live) }) {
		saved := manifestOf(live)
		saved.SetFinalizers(nil)
		j.Saved = append(j.Saved, saved)
	}
}

func (j *journal) unfinished() finding.Finding {
	if j.Stage == undoing {
		return AdoptionUnfinished.On("", "the cluster is being handed back to upstream OLM").WithFix("To finish that: %s", undoCommand())
	}
	return AdoptionUnfinished.On("", "the cluster is being taken over from upstream OLM").WithFix("To finish that: %s", remedy.Davit("olm", "adopt"))
}

package crd_test

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/status"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestACRDThatWasNeverServedCanBeDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized))
	rival := w.crd.DeepCopy()
	rival.Name, rival.Spec.Names.Plural = "rivals."+rival.Spec.Group, "rivals"
	_, err := w.client.CRDs.Create(t.Context(), rival, metav1.CreateOptions{})
	w.must(err)
	testkit.Eventually(t, func() error {
		live, err := migrate.Get(t.Context(), w.client, rival.Name)
		if err != nil || !apihelpers.IsCRDConditionFalse(live, apiextensionsv1.Established) {
			return errors.Join(errors.New("its kind is not yet refused"), err)
		}
		rival = live
		return nil
	})
	if problem := status.Of(t.Context(), w.client, rival, false).Problem; !strings.Contains(problem, "not established") {
		t.Errorf("the problem is %q", problem)
	}
	if count, err := objects.Count(t.Context(), w.client, rival); count != 0 || err != nil {
		t.Errorf("count = %d, %v", count, err)
	}
	w.must(removal.Delete(t.Context(), w.client, nil, removal.Target{CRD: rival}))
}

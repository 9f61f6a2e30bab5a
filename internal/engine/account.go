package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/rights"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// writer returns the client that writes an install's objects.
func (e *Engine) writer(account *release.ID) (*kube.Client, error) {
	if account == nil {
		return e.client, nil
	}
	return e.client.As(*account)
}

// ifPresent returns nil for an account that is gone, so that what it installed can still be removed.
func (e *Engine) ifPresent(ctx context.Context, account *release.ID) (*release.ID, error) {
	if account == nil {
		return nil, nil
	}
	_, err := e.client.Typed.CoreV1().ServiceAccounts(account.Namespace).Get(ctx, account.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read service account %s: %w", account, err)
	}
	return account, nil
}

// MissingRights returns one finding that lists every need that an account does not meet, or none.
func MissingRights(ctx context.Context, cluster *kube.Client, account release.ID, needs rights.Needs) (finding.List, error) {
	as, err := cluster.As(account)
	if err != nil {
		return nil, err
	}
	granted := map[string][]rbacv1.PolicyRule{}
	for _, namespace := range needs.Namespaces() {
		if granted[namespace], err = as.Rights(ctx, namespace); err != nil {
			return nil, err
		}
	}
	var places []string
	lacking := needs.Lacking(granted)
	for _, namespace := range slices.Sorted(maps.Keys(lacking)) {
		places = append(places, "in "+cmp.Or(namespace, "the whole cluster")+": "+rights.Describe(lacking[namespace]))
	}
	if len(places) == 0 {
		return nil, nil
	}
	return finding.List{rights.Missing.On("ServiceAccount/"+account.String(), "lacks, %s", strings.Join(places, "\nand ")).WithFix("Grant it those.")}, nil
}

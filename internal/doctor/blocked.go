package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// readRaw returns an object as JSON, or nil if there is none.
func readRaw(ctx context.Context, client *kube.Client, ref release.Ref) ([]byte, error) {
	cluster, err := client.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	api, served := cluster.Find(ref.GroupKind())
	if !served {
		return nil, nil
	}
	live, err := client.Get(ctx, api.Resource, ref.Namespace, ref.Name)
	if err != nil || live == nil {
		return nil, err
	}
	return live.MarshalJSON()
}

// blocked returns a finding if the Subscription, CSV or ClusterExtension behind an install says that it gets no further.
func blocked(ctx context.Context, client *kube.Client, ref release.Ref) (finding.List, error) {
	raw, err := readRaw(ctx, client, ref)
	if err != nil || raw == nil {
		return nil, err
	}
	said, err := obstacleOf(ref.Kind, raw)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ref, err)
	}
	if said == nil {
		return nil, nil
	}
	return finding.List{UpgradeBlocked.On(ref.String(), "%s", oneLine(explained(said.Reason, said.Message))).WithFix("See all that it says: %s", release.Kubectl("describe", ref))}, nil
}

// obstacleOf returns the condition that says why an object gets no further, or nil.
// A version that the user has pinned, or has yet to approve, is no obstacle.
func obstacleOf(kind string, raw []byte) (*metav1.Condition, error) {
	switch kind {
	case v1alpha1.SubscriptionKind:
		var s subscription
		err := json.Unmarshal(raw, &s)
		held := s.says(olm.ConditionHeld)
		if held != nil && held.Reason != string(resolve.UpgradeEdgeMissing) && held.Reason != string(resolve.OlderVersionChosen) {
			held = nil
		}
		return cmp.Or(s.failure(), s.says(v1alpha1.SubscriptionInstallPlanFailed), held), err
	case kindExtension:
		var x extension
		err := json.Unmarshal(raw, &x)
		return setback(x.Status.Conditions), err
	}
	var c csv
	if err := json.Unmarshal(raw, &c); err != nil || c.Status.Phase != v1alpha1.CSVPhaseFailed {
		return nil, err
	}
	return &metav1.Condition{Reason: c.Status.Reason, Message: c.Status.Message}, nil
}

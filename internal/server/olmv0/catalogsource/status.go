package catalogsource

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/source/catalog/registry"
)

// The states of a gRPC connection, which scripts wait for whatever the source is.
const (
	stateConnecting = "CONNECTING"
	stateReady      = "READY"
	stateFailed     = "TRANSIENT_FAILURE"
)

// statusOf keeps each time as it is unless there is news, so that nothing is written at rest.
func statusOf(source *v1alpha1.CatalogSource, r *reading, c *catalogs.Catalog, now metav1.Time) v1alpha1.CatalogSourceStatus {
	was := source.Status
	status := *was.DeepCopy()
	if c.State == catalogs.Loading && c.Content == nil && was.GRPCConnectionState != nil {
		// The controller has restarted, and what it said before is most likely still so.
		return status
	}
	status.Reason, status.Message = r.reason, strings.Join(r.notes, "; ")
	if c.Err != nil {
		status.Reason, status.Message = failureOf(r, c)
	}

	status.RegistryServiceStatus = nil
	if c.Run != "" {
		status.RegistryServiceStatus = &v1alpha1.RegistryServiceStatus{
			Protocol: "grpc", ServiceName: serverName(source), ServiceNamespace: source.Namespace, Port: strconv.Itoa(serverPort), CreatedAt: now,
		}
		if was.RegistryServiceStatus != nil {
			status.RegistryServiceStatus.CreatedAt = was.RegistryServiceStatus.CreatedAt
		}
	}

	connection := v1alpha1.GRPCConnectionState{Address: addressOf(c, status.RegistryServiceStatus), LastObservedState: stateOf(c), LastConnectTime: now}
	if old := was.GRPCConnectionState; old == nil || old.Address != connection.Address || old.LastObservedState != connection.LastObservedState {
		status.GRPCConnectionState = &connection
	}

	if last := was.LatestImageRegistryPoll; c.Poll == 0 {
		status.LatestImageRegistryPoll = nil
	} else if !c.Polled.IsZero() && (last == nil || c.Polled.Sub(last.Time) >= c.Poll) {
		status.LatestImageRegistryPoll = new(metav1.NewTime(c.Polled.Truncate(time.Second)))
	}

	if m := r.configMap; m == nil {
		status.ConfigMapResource = nil
	} else if was.ConfigMapResource == nil || !was.ConfigMapResource.IsAMatch(&m.ObjectMeta) {
		status.ConfigMapResource = &v1alpha1.ConfigMapResourceReference{
			Name: m.Name, Namespace: m.Namespace, UID: m.UID, ResourceVersion: m.ResourceVersion, LastUpdateTime: now,
		}
	}
	return status
}

func failureOf(r *reading, c *catalogs.Catalog) (v1alpha1.ConditionReason, string) {
	reason := v1alpha1.CatalogSourceRegistryServerError
	if c.Fault != nil {
		reason = r.reason
	} else if r.configMap != nil {
		reason = v1alpha1.CatalogSourceConfigMapError
	}
	parts := append([]string{strings.ReplaceAll(c.Err.Error(), "\n", ". ")}, r.notes...)
	if c.Content != nil {
		parts = append(parts, "the last good content is still used")
	}
	return reason, strings.Join(parts, "; ")
}

func stateOf(c *catalogs.Catalog) string {
	switch served := c.Address != "" || c.Run != ""; {
	case c.State == catalogs.Loading:
		return stateConnecting
	case c.State == catalogs.Failed || served && c.Err != nil:
		return stateFailed
	}
	return stateReady
}

// addressOf says where the content is read: at a server, or in an image, which it names by digest.
func addressOf(c *catalogs.Catalog, service *v1alpha1.RegistryServiceStatus) string {
	switch {
	case service != nil:
		return service.Address()
	case c.Image != "" && c.Content != nil && !strings.HasPrefix(c.Content.Name(), registry.Scheme):
		return c.Content.Name()
	}
	return cmp.Or(c.Address, c.Image)
}

package guardserver

import (
	"net/url"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/server/serving"
)

// registration is what the guard takes from its webhook configuration.
type registration struct {
	mode guard.Mode
	host string
	// path is what a caller must know. The API server does not say who it is, and
	// any pod could otherwise send reviews of its own to find out what objects contain.
	// It is empty for a guard outside the cluster, whose URL is the user's.
	path string
}

const serviceHost = guard.Name + "." + guard.Name + ".svc"

func registrationOf(live *unstructured.Unstructured) *registration {
	if live == nil {
		return nil
	}
	r := &registration{mode: guard.ModeOf(live.GetAnnotations()), host: serviceHost, path: "/" + string(live.GetUID())}
	for _, config := range clientConfigs(live) {
		if address, outside := config["url"].(string); outside {
			// The API server has accepted it.
			parsed, _ := url.Parse(address)
			r.host, r.path = parsed.Hostname(), ""
		}
	}
	return r
}

func clientConfigs(live *unstructured.Unstructured) []map[string]any {
	var configs []map[string]any
	webhooks, _ := live.Object["webhooks"].([]any)
	for _, webhook := range webhooks {
		fields, _ := webhook.(map[string]any)
		config, _ := fields["clientConfig"].(map[string]any)
		configs = append(configs, config)
	}
	return configs
}

func newCertificate(client *kube.Client) *serving.Certificate {
	return &serving.Certificate{
		Client: client, Secret: guard.Secret(), FieldManager: guard.Name,
		Registration: serving.Registration{Resource: guard.Webhooks(), Name: guard.Configuration, Host: hostOf, Complete: complete},
	}
}

func hostOf(live *unstructured.Unstructured) string {
	if live == nil {
		return serviceHost
	}
	return registrationOf(live).host
}

func complete(live *unstructured.Unstructured, caBundle string) bool {
	changed, path := certs.Trust(live, caBundle), registrationOf(live).path
	for _, config := range clientConfigs(live) {
		if service, inside := config["service"].(map[string]any); inside && service["path"] != path {
			service["path"], changed = path, true
		}
	}
	return changed
}

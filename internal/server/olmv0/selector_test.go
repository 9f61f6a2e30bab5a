package olmv0

import "testing"

func TestAnEmptyNodeSelectorClearsTheBundlesOwn(t *testing.T) {
	n := newTenant(t)
	n.install(app1, "config: {annotations: {audit: 'yes'}}")
	const selector = "{.spec.template.spec.nodeSelector.pool}/"
	n.patch("ClusterServiceVersion/app.v1.0.0", `[{"op": "add", "path": "/spec/install/spec/deployments/0/spec/template/spec/nodeSelector", "value": {"pool": "own"}}]`)
	n.await("Deployment/app", selector, "own/")
	n.subscribe("app", "config: {annotations: {audit: 'yes'}, nodeSelector: {}}")
	n.await("Deployment/app", selector, "/")
	n.subscribe("app", "config: {annotations: {audit: 'yes'}}")
	n.await("Deployment/app", selector, "own/")
}

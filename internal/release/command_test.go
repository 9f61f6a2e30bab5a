package release

import "testing"

func TestUninstallCommandFollowsWhoManagesTheInstall(t *testing.T) {
	subscription := Ref{Group: "operators.coreos.com", Kind: "Subscription", Namespace: "ops", Name: "etcd"}
	csv := Ref{Group: "operators.coreos.com", Kind: "ClusterServiceVersion", Namespace: "ops", Name: "etcd.v1"}
	extension := Ref{Group: "olm.operatorframework.io", Kind: "ClusterExtension", Name: "etcd"}
	for want, driver := range map[string]*Manager{
		"davit uninstall etcd -n ops":                                   nil,
		"kubectl delete clusterextension.olm.operatorframework.io/etcd": {Ref: extension},
		"kubectl delete subscription.operators.coreos.com/etcd clusterserviceversion.operators.coreos.com/etcd.v1 -n ops": {Ref: csv, Source: &subscription},
	} {
		if got := (Info{ID: ID{Namespace: "ops", Name: "etcd"}, Manager: driver}).UninstallCommand().String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

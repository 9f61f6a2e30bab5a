package convert

import "testing"

// FuzzConvert checks that what is converted needs no converting.
func FuzzConvert(f *testing.F) {
	f.Add(`[{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: a}, spec: {name: a, source: b, startingCSV: a.v1.0.0, installPlanApproval: Manual}},
  {apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: a}, spec: {targetNamespaces: [b]}},
  {apiVersion: operators.coreos.com/v1alpha1, kind: CatalogSource, metadata: {name: b}, spec: {image: a/b, updateStrategy: {registryPoll: {interval: 1m}}}}]`)
	f.Add(`{apiVersion: olm.operatorframework.io/v1alpha1, kind: ClusterExtension, metadata: {name: a}, spec: {packageName: a, channel: b}}`)
	f.Fuzz(func(t *testing.T, text string) {
		objects, _ := Read("a.yaml", []byte(text))
		converted, found, err := Objects(objects, "default")
		if err != nil || found.Err() != nil {
			return
		}
		if again, _, err := Objects(converted, "default"); err != nil || len(again) != len(converted) {
			t.Errorf("%d objects became %d, %v", len(converted), len(again), err)
		}
	})
}

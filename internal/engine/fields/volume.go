package fields

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// FollowClaim gives a volume's manifest the identity of the claim that the live volume has, which may be nil. An export
// has the UID of a claim that is gone. With that, Kubernetes would take the volume for released, and reclaim it.
func FollowClaim(manifest, live *unstructured.Unstructured) {
	want := mapAt(manifest.Object, "spec", "claimRef")
	var have map[string]any
	if live != nil {
		have = mapAt(live.Object, "spec", "claimRef")
	}
	for _, field := range []string{"uid", "resourceVersion"} {
		if want[field] == nil {
			continue
		}
		if delete(want, field); have[field] != nil && have["name"] == want["name"] && have["namespace"] == want["namespace"] {
			want[field] = have[field]
		}
	}
}

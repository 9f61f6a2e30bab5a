package relocate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/relocate"
)

var digest = "@sha256:" + strings.Repeat("a", 64)

func TestAnImageMovesOnceAndKeepsItsTagAndDigest(t *testing.T) {
	mirrors := relocate.Mirrors{
		{Source: "quay.test", Target: "m.test/quay"},
		{Source: "quay.test/acme", Target: "m.test/acme"},
		{Source: "docker.io", Target: "m.test/hub"},
		{Source: "own.test:5000", Target: "own.test:5000/copy"},
	}
	for image, want := range map[string]string{
		"quay.test/a/b:v1":          "m.test/quay/a/b:v1",
		"quay.test/acme/b" + digest: "m.test/acme/b" + digest,
		"quay.test/acme2/b":         "m.test/quay/acme2/b",
		"quay.test/ab:v1" + digest:  "m.test/quay/ab:v1" + digest,
		"nginx:1":                   "m.test/hub/library/nginx:1",
		"index.docker.io/a/b":       "m.test/hub/a/b",
		"own.test:5000/ab":          "own.test:5000/copy/ab",
		"quay.test.evil/a/b:v1":     "quay.test.evil/a/b:v1",
		"$(IMAGE)":                  "$(IMAGE)",
		"":                          "",
	} {
		if got := mirrors.Image(image); got != want || mirrors.Image(got) != want {
			t.Errorf("%q moves to %q and then %q, want %q", image, got, mirrors.Image(got), want)
		}
	}
}

// In this text FROM is a host that is to be rewritten, and SECRETS a place for the pull secret.
const objects = `
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, annotations: {image: "quay.test/note:1"}}
spec:
  jobTemplate:
    spec:
      template:
        spec:
          imagePullSecrets: [{name: own}SECRETS]
          initContainers: [{name: a, image: "FROM/init:1"}]
          volumes: [{name: v, image: {reference: "FROM/model:1"}}]
          containers:
            - {name: proxy, image: auto}
            - name: b
              image: other.test/main:1
              args: ["--solver-image=FROM/solver:1", "--site=quay.test/page:1"]
              env:
                - {name: KAFKA_IMAGES, value: "4.1=FROM/kafkaDIGEST\n4.2=FROM/kafka:4.2\n"}
                - {name: IMAGE_INDEX, value: "https://quay.test/index:1"}
                - {name: RELATED_IMAGE_DB, value: "FROM/db:1"}
                - {name: RELATED_IMAGE_WASM, value: "oci://FROM/db:1"}
                - {name: RELATED_IMAGE_BASE, value: "FROM/base"}
                - {name: RELATED_IMAGE_TAG, value: stable}
                - {name: OPERAND, value: "FROM/operandDIGEST"}
                - {name: HOME_PAGE, value: quay.test/about}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: web}
spec: {template: {spec: {containers: [{name: a, image: "FROM/web:1"}]}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: istio-sidecar-injector-canary}
data:
  values: |-
    {
      "global": {
        "hub": "FROM/istio",
        "proxy": {
          "image": "proxyv2",
          "port": 15020
        },
        "proxy_init": {
          "image": "FROM/own-init:2"
        },
        "tag": "1.30.3",
        "variant": "distroless"
      }
    }
`

func TestEveryImageOfAReleaseIsListedAndRewritten(t *testing.T) {
	parse := func(host, secrets string) *release.Release {
		parsed, err := manifest.ParseObjects("", []byte(strings.NewReplacer("FROM", host, "SECRETS", secrets, "DIGEST", digest).Replace(objects)))
		if err != nil {
			t.Fatal(err)
		}
		return &release.Release{Components: []release.Component{{Objects: release.ObjectsOf(parsed[1:]...), Hooks: []release.Hook{{Manifest: parsed[0]}}}}}
	}
	rules := relocate.Rules{PullSecrets: []string{"own", "mirror"}, Mirrors: relocate.Mirrors{{Source: "quay.test", Target: "m.test"}, {Source: "docker.io", Target: "m.test"}}}
	given, want := parse("quay.test", ""), parse("m.test", ", {name: mirror}")
	want.Mirrored = true
	if diff := cmp.Diff(want, rules.Release(rules.Release(given))); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(parse("quay.test", ""), given); diff != "" {
		t.Errorf("the given Release was changed: %s", diff)
	}
	listed := []string{
		"other.test/main:1", "quay.test/db:1", "quay.test/init:1", "quay.test/istio/proxyv2:1.30.3-distroless",
		"quay.test/kafka:4.2", "quay.test/kafka" + digest, "quay.test/model:1", "quay.test/operand" + digest,
		"quay.test/own-init:2", "quay.test/solver:1", "quay.test/web:1",
	}
	if got := relocate.Images(given); !slices.Equal(got, listed) {
		t.Errorf("images: %q", got)
	}
}

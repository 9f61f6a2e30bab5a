package input_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	configMap = `apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels:
    version: "1.10"
data:
  greeting: grüß dich
  script: |
    one
    two
`
	deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: registry.example.com/web:1
          env:
            - name: RELEASE
              value: "2.10"
`
	crd = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: owls.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Owl, plural: owls}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
`
	subscription = `apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata:
  name: owl
  namespace: birds
spec:
  name: owl
  channel: "1.10"
  source: zoo
  sourceNamespace: olm
---
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata:
  name: birds
  namespace: birds
spec:
  targetNamespaces: [trees]
`
	istioOperator = `apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
metadata:
  name: mesh
spec:
  profile: minimal
  tag: "1.30"
  values:
    pilot:
      autoscaleEnabled: false
      replicaCount: 7
`
	istioCommand = "istio manifest generate --manifests ../../internal/istio/testdata/manifests -f @mesh.yaml"

	mirrorSettings = `apiVersion: davit.dev/v1alpha1
kind: MirrorSettings
mirrors:
  - source: registry.example.com
    target: mirror.example.com/copy
`
	chartValues = `greeting: grüß dich
appVersion: "1.10"
image:
  tag: "2.10"
`
	stackFile = `apiVersion: davit.dev/v1alpha1
kind: Stack
metadata:
  name: zoo
spec:
  components:
    - name: owl
      source: owl
      catalog: ./catalog
      channel: stable
    - name: web
      source: ./chart
      dependsOn: [owl]
      values:
        greeting: from the stack
        appVersion: "3.10"
`
	lockFile = `formatVersion: 1
components:
  owl:
    source: owl
    channel: stable
    version: "1.0.0"
`
	backupFile = `{"format":"davit-crd-backup","version":1,"created":"2026-01-05T10:00:00Z"}
{"crd":{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"nests.example.com"},` +
		`"spec":{"group":"example.com","scope":"Namespaced","names":{"kind":"Nest","plural":"nests"},"versions":[{"name":"v1","served":true,` +
		`"storage":true,"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}}}
{"object":{"apiVersion":"example.com/v1","kind":"Nest","metadata":{"name":"high","namespace":"default","uid":"1"},"spec":{"tree":"Föhre"}}}
{"end":{"crds":1,"objects":1}}
`
)

func csv(version string) string {
	return fmt.Sprintf(`apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: owl.v%[1]s
spec:
  displayName: Owl
  version: %[1]s
  installModes: [{type: AllNamespaces, supported: true}]
  install:
    strategy: deployment
    spec:
      deployments:
        - name: owl
          spec:
            selector: {matchLabels: {app: owl}}
            template:
              metadata: {labels: {app: owl}}
              spec: {containers: [{name: owl, image: "registry.example.com/owl:%[1]s"}]}
`, version)
}

func bundleFiles() files {
	return files{
		"manifests/csv.yaml":      csv("1.0.0"),
		"manifests/crd.yaml":      crd,
		"manifests/settings.yaml": configMap,
		"metadata/annotations.yaml": `annotations:
  operators.operatorframework.io.bundle.mediatype.v1: registry+v1
  operators.operatorframework.io.bundle.package.v1: owl
  operators.operatorframework.io.bundle.channels.v1: stable
`,
	}
}

// catalogText has owl 1.0.0 and 1.1.0, each with any more objects.
func catalogText(objects ...string) string {
	text := `schema: olm.package
name: owl
defaultChannel: stable
description: Sees at night
---
schema: olm.channel
package: owl
name: stable
entries:
  - name: owl.v1.0.0
  - name: owl.v1.1.0
    replaces: owl.v1.0.0
`
	for _, version := range []string{"1.0.0", "1.1.0"} {
		text += fmt.Sprintf(`---
schema: olm.bundle
package: owl
name: owl.v%[1]s
properties:
  - {type: olm.package, value: {packageName: owl, version: %[1]s}}
`, version)
		for _, object := range append([]string{csv(version)}, objects...) {
			text += "  - {type: olm.bundle.object, value: {data: " + base64.StdEncoding.EncodeToString([]byte(object)) + "}}\n"
		}
	}
	return text
}

func chartFiles() files {
	return files{
		"Chart.yaml":  "apiVersion: v2\nname: web\nversion: 1.0.0\nkeywords:\n  - web\n",
		"values.yaml": "greeting: hello\nappVersion: none\nimage:\n  tag: latest\n",
		"templates/settings.yaml": `apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  all: "{{ .Values.greeting }} {{ .Values.appVersion }} {{ .Values.image.tag }}"
`,
	}
}

// chartWith is a chart whose one template is this text.
func chartWith(template string) files {
	return chartFiles().with(files{"templates/settings.yaml": template}).under("chart")
}

func (f files) tar() string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if target, isLink := strings.CutPrefix(f[name], arrow); isLink {
			must(0, w.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		must(0, w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(f[name]))}))
		must(io.WriteString(w, f[name]))
	}
	must(0, w.Close())
	return out.String()
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(io.WriteString(w, text))
	must(0, w.Close())
	return out.String()
}

// push publishes an image of these layers and returns its reference by digest.
func push(reference string, layers ...string) string {
	image := empty.Image
	for _, layer := range layers {
		image = must(mutate.AppendLayers(image, static.NewLayer([]byte(layer), types.DockerLayer)))
	}
	tag := must(name.NewTag(reference))
	must(0, remote.Write(tag, image))
	return tag.Digest(must(image.Digest()).String()).String()
}

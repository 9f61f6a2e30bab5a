package server_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/server"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/server/olmv0/catalogsource"
	"github.com/davit-k8s/davit/internal/server/packageserver"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	os.Exit(testcluster.Main(m))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	packages = "/apis/packages.operators.coreos.com/v1/namespaces/"
	sources  = "/apis/operators.coreos.com/v1alpha1/namespaces/"
	blobs    = `
{"schema":"olm.package","name":"p","defaultChannel":"c","icon":{"base64data":"aGk=","mediatype":"image/png"}}
{"schema":"olm.channel","package":"p","name":"c","entries":[{"name":"p.v1"}]}
{"schema":"olm.bundle","package":"p","name":"p.v1","image":"localhost/p:1","properties":[
 {"type":"olm.package","value":{"packageName":"p","version":"1.0.0"}},{"type":"olm.csv.metadata","value":{"provider":{"name":"Acme"}}}]}`
)

// cluster is a cluster with the package server and the reconciler of CatalogSources.
type cluster struct {
	*testcluster.Cluster
	controller *testcluster.Cluster
}

func start(t *testing.T, fetcher *fetch.Fetcher, reconcilers ...func(*controller.Manager, *catalogs.Store) error) *cluster {
	o := &cluster{Cluster: testcluster.Get(t)}
	o.controller = o.NewAdmin(t)
	ctx, stop := context.WithCancel(t.Context())
	defer t.Cleanup(stop)
	stopped := must(server.InstallLocal(ctx, packageserver.Options{Client: must(kube.New(o.Config)), Store: catalogs.New(fetcher)}, "test"))
	m := must(controller.New(o.controller.Config, controller.Options{Logger: logr.Discard()}))
	store := catalogs.New(fetcher)
	must(0, catalogsource.Register(m, store))
	for _, setUp := range reconcilers {
		must(0, setUp(m, store))
	}
	ended := make(chan error)
	go func() { ended <- m.Start(ctx) }()
	t.Cleanup(func() {
		if err := errors.Join(<-ended, <-stopped); err != nil {
			t.Error(err)
		}
	})
	return o
}

func (o *cluster) source(t *testing.T, namespace, name, annotations, spec string) {
	text := fmt.Sprintf("apiVersion: operators.coreos.com/v1alpha1\nkind: CatalogSource\nmetadata: {name: %s, annotations: {%s}}\nspec: {%s}", name, annotations, spec)
	object := must(manifest.ParseObjects(name, []byte(text)))[0]
	must(o.Dynamic.Resource(catalogsource.Resource()).Namespace(namespace).Create(t.Context(), object, metav1.CreateOptions{}))
}

// await waits until a path's content has each text, and none of those that start with "!".
func (o *cluster) await(t *testing.T, path string, texts ...string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		body, err := o.Client.CoreV1().RESTClient().Get().RequestURI(path).SetHeader("Accept", "application/json").DoRaw(t.Context())
		for _, text := range texts {
			if text, absent := strings.CutPrefix(text, "!"); err != nil || strings.Contains(string(body), text) == absent {
				return errors.Join(err, fmt.Errorf("%s, looking for %s: %s", path, text, body))
			}
		}
		return nil
	})
}

func TestCatalogSourcesBecomePackageManifests(t *testing.T) {
	fetcher := fetch.New(fetch.Options{CacheDir: t.TempDir()})
	o, repository := start(t, fetcher), testkit.Registry(t)+"/catalog"
	core, team := o.Client.CoreV1(), o.Namespace(t)
	// It has no label, so it is read in process only if its folder is named.
	image := must(fetch.NewImage{Files: fstest.MapFS{"c.json": {Data: []byte(blobs)}}, Folder: "fbc"}.Build())
	pinned := must(fetcher.Push(t.Context(), repository+":v1", image))

	t.Run("an image, by template", func(t *testing.T) {
		o.source(t, "olm", "global", `olm.catalogImageTemplate: "`+repository+`:v{kube_major_version}"`,
			"sourceType: grpc, displayName: Global, grpcPodConfig: {extractContent: {catalogDir: /fbc}}, updateStrategy: {registryPoll: {interval: soon}}")
		o.await(t, sources+"olm/catalogsources/global", `"READY"`, pinned, "AllTemplatesResolved", "InvalidIntervalError", "latestImageRegistryPoll")
		o.await(t, packages+team+"/packagemanifests/p", `"namespace":"`+team, `"catalog":"global"`, `"provider":"Acme"`, `"currentCSV":"p.v1"`)
		o.await(t, packages+team+"/packagemanifests/p/icon", "hi")
	})
	t.Run("an icon is sent once", func(t *testing.T) { o.checkIcons(t, team) })
	t.Run("the certificate is renewed when it is due", func(t *testing.T) { o.checkRenewal(t, team) })
	t.Run("a ConfigMap that comes late", func(t *testing.T) {
		o.source(t, team, "mine", "", "sourceType: configmap, configMap: listed, updateStrategy: {}")
		o.await(t, sources+team+"/catalogsources/mine", "ConfigMapError", "TRANSIENT_FAILURE")
		must(core.ConfigMaps(team).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "listed"}, Data: map[string]string{
			"packages":               "- {packageName: own, channels: [{name: c, currentCSV: own.v1}]}",
			"clusterServiceVersions": "- {metadata: {name: own.v1}, spec: {version: 1.0.0, install: {strategy: deployment}}}",
		}}, metav1.CreateOptions{}))
		o.await(t, sources+team+"/catalogsources/mine", `"READY"`, "configMapReference", "!ConfigMapError")
		o.await(t, packages+team+"/packagemanifests", `"own.v1"`, `"p.v1"`)
		o.await(t, packages+team+"/packagemanifests?labelSelector=catalog%3Dmine", `"own.v1"`, `!"p.v1"`)
		o.await(t, packages+team+"/packagemanifests?fieldSelector=metadata.name%3Dp", `!"own.v1"`, `"p.v1"`)
		o.await(t, packages+team+"/packagemanifests/own/icon", "<svg")
		o.await(t, packages+"default/packagemanifests", `!"own.v1"`, `"p.v1"`)
	})
	t.Run("nothing is written at rest", func(t *testing.T) {
		before := len(o.controller.Writes(t))
		o.source(t, team, "invalid", "", "sourceType: grpc")
		o.await(t, sources+team+"/catalogsources/invalid", "SpecInvalidError")
		for _, write := range o.controller.Writes(t)[before:] {
			if write.Name != "invalid" && write.Code != 409 {
				t.Errorf("wrote %s", write)
			}
		}
	})
	t.Run("an image that must be run", func(t *testing.T) {
		o.source(t, team, "index", "", "sourceType: grpc, image: '"+repository+":v1'")
		o.await(t, sources+team+"/catalogsources/index", `"serviceName":"index"`, "TRANSIENT_FAILURE")
		o.await(t, "/apis/apps/v1/namespaces/"+team+"/deployments", pinned, `"olm.catalogSource":"index"`)
	})
	t.Run("a stranger is refused", func(t *testing.T) {
		if _, err := o.As(t, "stranger").Client.CoreV1().RESTClient().Get().AbsPath(packages + team + "/packagemanifests").DoRaw(t.Context()); !apierrors.IsForbidden(err) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a spoilt certificate is replaced", func(t *testing.T) {
		secret := must(core.Secrets("olm").Get(t.Context(), olm.PackagesSecret, metav1.GetOptions{}))
		service := "/apis/apiregistration.k8s.io/v1/apiservices/" + olm.PackagesAPIService
		_, trusted, _ := strings.Cut(string(must(core.RESTClient().Get().AbsPath(service).SetHeader("Accept", "application/json").DoRaw(t.Context()))), `"caBundle":"`)
		delete(secret.Data, corev1.TLSCertKey)
		must(core.Secrets("olm").Update(t.Context(), secret, metav1.UpdateOptions{}))
		o.await(t, service, `!"caBundle":"`+trusted[:600])
		o.await(t, packages+team+"/packagemanifests/p", `"p.v1"`)
	})
}

package server_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/authn"
	images "github.com/google/go-containerregistry/pkg/registry"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/server/olmv0"
	"github.com/davit-k8s/davit/internal/server/olmv0/catalogsource"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/build"
	"github.com/davit-k8s/davit/internal/source/catalog/registry"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/signature"
	"github.com/davit-k8s/davit/internal/testkit"
)

func example(path string) catalog.Catalog {
	return must(catalog.Open(os.DirFS("../../examples/catalog"), catalog.Options{Path: path}))
}

// serve runs a Registry server, at any port if the address has none.
func serve(t *testing.T, address string, c catalog.Catalog) (at string, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", address))
	var serving sync.WaitGroup
	serving.Go(func() { _ = registry.Serve(ctx, listener, c) })
	return listener.Addr().String(), func() { cancel(); serving.Wait() }
}

// subscribe makes a group, and a Manual Subscription to the namespace's catalog "main".
func (o *cluster) subscribe(t *testing.T, namespace, pkg string) {
	for path, body := range map[string]string{
		"/apis/operators.coreos.com/v1/namespaces/" + namespace + "/operatorgroups": `{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: main}}`,
		sources + namespace + "/subscriptions": fmt.Sprintf(`{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: main},
			spec: {name: %s, source: main, sourceNamespace: %s, installPlanApproval: Manual}}`, pkg, namespace),
	} {
		must(o.Client.CoreV1().RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/yaml").Body([]byte(body)).DoRaw(t.Context()))
	}
}

func (o *cluster) login(t *testing.T, namespace, host, password string) {
	secrets := o.Client.CoreV1().Secrets(namespace)
	_ = secrets.Delete(t.Context(), "login", metav1.DeleteOptions{})
	must(secrets.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "login"}, Type: corev1.SecretTypeDockerConfigJson,
		StringData: map[string]string{corev1.DockerConfigJsonKey: fmt.Sprintf(`{"auths": {%q: {"username": "user", "password": %q}}}`, host, password)},
	}, metav1.CreateOptions{}))
}

func TestSubscriptionsToServersAndToPrivateImages(t *testing.T) {
	fetcher := fetch.New(fetch.Options{CacheDir: t.TempDir(), Keychain: authn.NewMultiKeychain()})
	o := start(t, fetcher, olmv0.Setup)

	t.Run("a server that restarts with more", func(t *testing.T) {
		team := o.Namespace(t)
		address, stop := serve(t, "127.0.0.1:0", example("ledger"))
		o.source(t, team, "main", "", "sourceType: grpc, address: '"+address+"'")
		o.subscribe(t, team, "bookshop")
		o.await(t, sources+team+"/catalogsources/main", `"READY"`)
		o.await(t, packages+team+"/packagemanifests", `"ledger.v1.0.0"`, "!bookshop")
		o.await(t, sources+team+"/subscriptions/main", "PackageNotFound")

		stop()
		o.await(t, sources+team+"/catalogsources/main", "TRANSIENT_FAILURE", "the last good content is still used")
		o.await(t, packages+team+"/packagemanifests", `"ledger.v1.0.0"`)
		_, stop = serve(t, address, example("."))
		defer stop()
		o.await(t, sources+team+"/subscriptions/main", "RequiresApproval", "!PackageNotFound")
		o.await(t, packages+team+"/packagemanifests/bookshop", `"catalog":"main"`)
	})

	t.Run("what one namespace has pulled is not another's", func(t *testing.T) {
		var private atomic.Bool
		stored := images.New(images.Logger(log.New(io.Discard, "", 0)))
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); private.Load() && password != "right" {
				w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			stored.ServeHTTP(w, r)
		}))
		defer server.Close()
		host, built := server.Listener.Addr().String(), t.TempDir()
		pinned := must(build.Build(t.Context(), example("ledger"), build.Options{Out: built, Push: host + "/catalog:latest", Pusher: fetcher})).Image
		private.Store(true)
		spec := "sourceType: grpc, secrets: [login], image: '" + pinned + "'"

		owner := o.Namespace(t)
		o.source(t, owner, "main", "", spec)
		o.subscribe(t, owner, "ledger")
		o.await(t, sources+owner+"/catalogsources/main", "TRANSIENT_FAILURE", "the pull secret login is not used")
		o.login(t, owner, host, "right")
		o.await(t, sources+owner+"/subscriptions/main", "RequiresApproval")
		o.await(t, packages+owner+"/packagemanifests", `"ledger.v1.0.0"`)

		// The same image by digest, and a Secret of the same name.
		other := o.Namespace(t)
		o.login(t, other, host, "wrong")
		o.source(t, other, "main", "", spec)
		o.subscribe(t, other, "ledger")
		o.await(t, sources+other+"/subscriptions/main", "ErrorPreventedResolution", "!installPlanRef")
		o.await(t, packages+other+"/packagemanifests", "!ledger")

		// A catalog of its own that names the owner's bundle.
		third := o.Namespace(t)
		address, stop := serve(t, "127.0.0.1:0", must(catalog.Open(os.DirFS(built), catalog.Options{})))
		defer stop()
		o.source(t, third, "main", "", "sourceType: grpc, secrets: [login], address: '"+address+"'")
		o.subscribe(t, third, "ledger")
		o.await(t, sources+third+"/subscriptions/main", `"reason":"BundleUnpackFailed"`, "!installPlanRef")

		for _, namespace := range []string{other, third} {
			o.login(t, namespace, host, "right")
			o.await(t, sources+namespace+"/subscriptions/main", "RequiresApproval", "!ErrorPreventedResolution", "!BundleUnpackFailed")
			o.await(t, packages+namespace+"/packagemanifests", `"ledger.v1.0.0"`)
		}
	})
}

// An administrator has turned on a signature policy since the server was started.
func TestTheServerOfARefusedIndexIsRetired(t *testing.T) {
	key := filepath.Join(t.TempDir(), "cosign.pub")
	must(0, os.WriteFile(key, testkit.NewSigner(t).PublicKey(), 0o600))
	fetcher := fetch.New(fetch.Options{CacheDir: t.TempDir(), Policy: must(signature.Load(key))})
	o := start(t, fetcher)
	team, index := o.Namespace(t), must(fetch.NewImage{Files: fstest.MapFS{"index.db": {}}}.Build())
	o.source(t, team, "index", "", "sourceType: grpc, image: '"+must(fetcher.Push(t.Context(), testkit.Registry(t)+"/index:v1", index))+"'")
	o.await(t, sources+team+"/catalogsources/index", "ImageUnsigned", "!registryService")

	catalogSources := o.Dynamic.Resource(catalogsource.Resource()).Namespace(team)
	owner := must(catalogSources.Get(t.Context(), "index", metav1.GetOptions{}))
	deployments := "/apis/apps/v1/namespaces/" + team + "/deployments"
	must(o.Client.CoreV1().RESTClient().Post().AbsPath(deployments).SetHeader("Content-Type", "application/yaml").Body(fmt.Appendf(nil, `{apiVersion: apps/v1, kind: Deployment,
		metadata: {name: index, ownerReferences: [{apiVersion: %s, kind: CatalogSource, name: index, uid: %q, controller: true}]},
		spec: {selector: {matchLabels: {app: index}}, template: {metadata: {labels: {app: index}}, spec: {containers: [{name: server, image: index}]}}}}`,
		owner.GetAPIVersion(), owner.GetUID())).DoRaw(t.Context()))
	must(catalogSources.Patch(t.Context(), "index", types.MergePatchType, []byte(`{"status": {"registryService": {"serviceName": "index"}}}`), metav1.PatchOptions{}, "status"))
	o.await(t, sources+team+"/catalogsources/index", "ImageUnsigned", "!registryService")
	o.await(t, deployments, `!"index"`)
}

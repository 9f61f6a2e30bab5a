package controller

import (
	"os"
	"runtime"
	"testing"
	"weak"

	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestABundleIsKeptUntilItIsDropped(t *testing.T) {
	store, key := catalogs.New(fetch.New(fetch.Options{CacheDir: t.TempDir()})), catalogs.Key{Name: "example"}
	t.Cleanup(store.Close)
	store.Set(key, catalogs.Spec{Source: catalogs.Source{Files: os.DirFS("../../../examples/catalog")}})
	testkit.Eventually(t, func() error { return store.Get(key).Unreadable() })
	from := store.Get(key)
	ledger, err := from.Package(t.Context(), "ledger")
	if err != nil {
		t.Fatal(err)
	}

	m := &Manager{life: t.Context()}
	unpacked, err := m.Unpack(from, ledger.Bundles[0]).Wait(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	read := weak.Make(unpacked.Bundle)
	m.background.Wait()
	if runtime.GC(); read.Value() == nil {
		t.Fatal("the bundle was freed before it was dropped")
	}
	m.Unpack(from, ledger.Bundles[0]).Drop()
	if runtime.GC(); read.Value() != nil {
		t.Error("a dropped bundle is still held")
	}
	runtime.KeepAlive(m)
}

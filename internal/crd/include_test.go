package crd_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/versions"
)

func TestIncludedObjectsAreRestored(t *testing.T) {
	t.Parallel()
	w, other, ctx := newFamily(t), newFamily(t), t.Context()
	ns, parent := metav1.NamespaceDefault, w.get("v1", "parent")
	name := "of-" + strings.Split(w.crd.Spec.Group, ".")[0]
	secrets, services := w.client.Typed.CoreV1().Secrets(ns), w.client.Typed.CoreV1().Services(ns)
	secret, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Name: name, OwnerReferences: []metav1.OwnerReference{{APIVersion: parent.GetAPIVersion(), Kind: "Widget", Name: "parent", UID: parent.GetUID()}},
	}}, metav1.CreateOptions{})
	w.must(err)
	_, err = services.Create(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}, metav1.CreateOptions{})
	w.must(err)
	core := func(resource, name string) backup.Object {
		return backup.Object{Resource: corev1.SchemeGroupVersion.WithResource(resource), Namespace: ns, Name: name}
	}
	widget := func(of *world, name string) backup.Object {
		return backup.Object{Resource: versions.Resource(of.crd, "v1"), Namespace: ns, Name: name}
	}
	all := []backup.Object{core("secrets", name), core("services", name), core("secrets", "gone"), widget(other, "child"), widget(other, "parent"), widget(w, "child")}

	file := w.backUp()
	saved, err := backup.Open(file)
	w.must(err)
	w.must(saved.Include(ctx, w.client, all...))
	secret.StringData = map[string]string{"key": "precious"}
	_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	w.must(err)
	w.must(saved.Include(ctx, w.client, all...))
	w.fill("v1", 1)
	w.must(saved.CatchUp(ctx, w.client, w.live()))
	text, err := os.ReadFile(file)
	w.must(err)
	if !strings.Contains(string(text), `"version":2`) || !strings.Contains(string(text), `{"end":{"crds":1,"objects":3,"included":4}}`) {
		t.Fatalf("the file is %s", text)
	}
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the file's mode: %v, %v", info, err)
	}

	w.must(secrets.Delete(ctx, name, metav1.DeleteOptions{}))
	w.must(services.Delete(ctx, name, metav1.DeleteOptions{}))
	w.must(removal.DeleteObjects(ctx, w.client, nil, w.waived(), other.waived()))
	if found, err := restore(ctx, w.client, file, false); err != nil || len(found) > 0 {
		t.Fatalf("got %v, %v", found, err)
	}
	w.wantFamily()
	other.wantFamily()
	secret, err = secrets.Get(ctx, name, metav1.GetOptions{})
	w.must(err)
	if string(secret.Data["key"]) != "precious" || secret.OwnerReferences[0].UID != w.get("v1", "parent").GetUID() {
		t.Errorf("the Secret is %v", secret)
	}
	if again, err := backup.PlanRestore(ctx, w.client, file, false); err != nil || !again.Empty() || len(again.Findings) > 0 {
		t.Errorf("a second restore: %+v, %v", again, err)
	}
}

func TestABackupNeedsNoCRD(t *testing.T) {
	t.Parallel()
	w := newFamily(t)
	summary, err := backup.Write(t.Context(), w.client, filepath.Join(t.TempDir(), "some.jsonl"))
	w.must(err)
	saved, err := backup.Open(summary.File)
	w.must(err)
	w.must(saved.Include(t.Context(), w.client, backup.Object{Resource: versions.Resource(w.crd, "v1"), Namespace: metav1.NamespaceDefault, Name: "child"}))
	w.must(w.in("v1").Delete(t.Context(), "child", metav1.DeleteOptions{}))
	_, err = restore(t.Context(), w.client, summary.File, false)
	w.must(err)
	w.wantFamily()

	_, err = restore(t.Context(), w.client, filepath.Join("backup", "testdata", "v2.jsonl"), false)
	w.must(err)
	secret, err := w.client.Typed.CoreV1().Secrets("format-2").Get(t.Context(), "key", metav1.GetOptions{})
	if err != nil || string(secret.Data["key"]) != "precious" || len(secret.OwnerReferences) != 1 {
		t.Errorf("from a file of format 2: %v, %v", secret, err)
	}
}

func TestAGateStopsADeletion(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized))
	target := w.waived()
	target.Gate = func(context.Context) error { return errors.New("closed") }
	wantError(t, removal.Delete(t.Context(), w.client, nil, target), "closed")
	_, err := w.apply(crdtest.Widget(w.crd, "v1", "w0", "size: 1"), "gitops")
	w.must(err)
	wantError(t, removal.Delete(t.Context(), w.client, nil, target), "closed")
	w.wantOnlyIn("v1", 1)
}

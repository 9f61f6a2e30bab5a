package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/empty"

	"github.com/davit-k8s/davit/internal/testkit"
)

func TestIstiosReleasePodsAndSidecarsComeFromTheMirror(t *testing.T) {
	site := testkit.IstioReleases(t, realIstio(t), "1.30.3")
	t.Setenv("DAVIT_ISTIO_RELEASES", site.URL)
	dir, hub, mirror, config := t.TempDir(), testkit.Registry(t), testkit.Registry(t), filepath.Join(t.TempDir(), "istio.yaml")
	err := os.WriteFile(config, fmt.Appendf(nil, "apiVersion: install.istio.io/v1alpha1\nkind: IstioOperator\nspec: {profile: ambient, hub: %q, tag: v1}", hub), 0o600)
	for _, image := range []string{"pilot", "proxyv2", "ztunnel", "install-cni"} {
		err = errors.Join(err, crane.Push(empty.Image, hub+"/"+image+":v1-distroless"), crane.Push(empty.Image, hub+"/"+image+":v1"))
	}
	if err != nil {
		t.Fatal(err)
	}
	run := func(args ...string) string {
		t.Setenv("DAVIT_CACHE_DIR", t.TempDir())
		var out, log bytes.Buffer
		if status := Run(t.Context(), args, Streams{Out: &out, Err: &log}); status != exitDone {
			t.Fatal(&log)
		}
		return out.String()
	}

	run("mirror", "--istio", "1.30.3", "--istio-file", config, "--to", mirror, "--out", dir)
	site.Close()
	objects := run("istio", "manifest", "generate", "--version", "1.30.3", "-f", config, "--mirror-settings", filepath.Join(dir, "settings.yaml"))

	mirrored := mirror + "/" + strings.Replace(hub, ":", "-", 1)
	if !strings.Contains(objects, `"hub": "`+mirrored+`"`) {
		t.Error("the injector's hub is not the mirror")
	}
	images := []string{mirrored + "/proxyv2:v1-distroless"}
	for _, match := range regexp.MustCompile(`image: "?(127\.[^\s"]+)`).FindAllStringSubmatch(objects, -1) {
		images = append(images, match[1])
	}
	for _, image := range images {
		if _, err := crane.Head(image); err != nil || !strings.HasPrefix(image, mirrored) || len(images) < 4 {
			t.Errorf("%s, one of %d, is not at the mirror: %v", image, len(images), err)
		}
	}
}

package install

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/testkit"
)

func TestCheckDropped(t *testing.T) {
	file := []byte("x")
	all := Options{
		Image: "example.invalid/davit:v1", NoDefaultCatalog: true, NoDefaultGroup: true,
		MirrorSettings: file, SignaturePolicy: file, RegistryCA: file, PullSecret: file, Proxy: "http://proxy.invalid", NoProxy: "near.invalid",
	}
	before, err := Release(all)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		want string
		edit func(*Options)
	}{
		{"", func(o *Options) { o.Image, o.SignaturePolicy = "example.invalid/davit:v2", []byte("y") }},
		{"", func(o *Options) { *o = Options{NoDefaultCatalog: true, NoDefaultGroup: true} }},
		{"--signature-policy", func(o *Options) { o.SignaturePolicy = nil }},
		{"--mirror-settings", func(o *Options) { o.MirrorSettings = nil }},
		{"--pull-secret, --registry-ca", func(o *Options) { o.RegistryCA, o.PullSecret = nil, nil }},
		{"--no-proxy", func(o *Options) { o.NoProxy = "" }},
		{"--no-proxy, --proxy", func(o *Options) { o.Proxy = "" }},
		{"--no-default-catalog, --no-default-group", func(o *Options) { o.NoDefaultCatalog, o.NoDefaultGroup = false, false }},
	} {
		options := all
		c.edit(&options)
		next, err := Release(options)
		if err != nil {
			t.Fatal(err)
		}
		found, err := CheckDropped(before, next)
		if err != nil || (found == nil) != (c.want == "") || found != nil && !strings.Contains(testkit.Said(found.Err()), "Pass "+c.want+" again") {
			t.Errorf("want %q, got %v, %v", c.want, found, err)
		}
	}
}

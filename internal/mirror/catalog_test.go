package mirror

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/davit-k8s/davit/internal/source/catalog"
)

func TestTwoCatalogsMayNotLandAtOneTag(t *testing.T) {
	whole := must(catalog.Open(fstest.MapFS{"catalog.json": {Data: []byte(`
{"schema": "olm.package", "name": "app", "defaultChannel": "stable"}
{"schema": "olm.channel", "package": "app", "name": "stable", "entries": [{"name": "app.v1"}]}
{"schema": "olm.bundle", "package": "app", "name": "app.v1", "image": "example.com/app:v1",
 "properties": [{"type": "olm.package", "value": {"packageName": "app", "version": "1.0.0"}}]}`)}}, catalog.Options{}))
	sh := &catalogSelection{Catalog: whole, packages: map[string]*catalog.Package{"app": must(whole.Package(t.Context(), "app"))}}
	const byDigest = "example.com/catalog@sha256:"
	for _, tt := range []struct {
		first, second string
		refused       bool
	}{
		{byDigest + strings.Repeat("a", 64), byDigest + strings.Repeat("b", 64), true},
		{byDigest + strings.Repeat("a", 64), "example.com/catalog:latest", true},
		{"example.com/catalog:v1", "example.com/catalog:v2", false},
		{"/east/catalog", "/west/catalog", false},
	} {
		c := newCargo()
		c.scratch = t.TempDir()
		check(t, c.addCatalog(t.Context(), tt.first, sh))
		switch err := c.addCatalog(t.Context(), tt.second, sh); {
		case tt.refused != (err != nil), err != nil && !strings.Contains(err.Error(), "also goes to example.com/catalog:latest"):
			t.Errorf("%s beside %s: error = %v", tt.second, tt.first, err)
		case err == nil && c.Artifacts[0].Name() == c.Artifacts[1].Name():
			t.Errorf("%s and %s both go to %s", tt.first, tt.second, c.Artifacts[0].Name())
		}
	}
}

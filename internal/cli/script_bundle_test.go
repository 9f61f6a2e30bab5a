package cli

import (
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/rogpeppe/go-internal/testscript"
)

// cmdBundle writes testdata/bundle, filled in, to CATALOG/PACKAGE/VERSION.
func cmdBundle(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 3 {
		ts.Fatalf("usage: bundle CATALOG PACKAGE VERSION [KEY=VALUE...]")
	}
	fields := map[string]string{
		"package": args[1], "version": args[2], "tag": args[2], "group": args[1] + ".example.com",
		"range": ">=0.0.0", "channel": "stable", "image": "example.com/operator", "modes": "AllNamespaces,OwnNamespace,SingleNamespace",
	}
	for _, pair := range args[3:] {
		key, value, _ := strings.Cut(pair, "=")
		fields[key] = value
	}
	eachFile(ts, filepath.Join(ts.Getenv("REPO"), "internal", "cli", "testdata", "bundle"), func(name, relative string) {
		form, err := template.New(relative).Funcs(template.FuncMap{"split": strings.Split}).Parse(ts.ReadFile(name))
		ts.Check(err)
		var text strings.Builder
		ts.Check(form.Execute(&text, fields))
		target := ts.MkAbs(filepath.Join(args[0], args[1], args[2], relative))
		ts.Check(os.MkdirAll(filepath.Dir(target), 0o700))
		ts.Check(os.WriteFile(target, []byte(text.String()), 0o600))
	})
}

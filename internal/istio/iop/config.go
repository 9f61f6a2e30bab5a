package iop

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"strconv"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
)

// Config is a merged IstioOperator. Its paths start at the spec.
type Config struct {
	Operator

	head   map[string]any
	spec   *values.Tree
	charts fs.FS
	// known is the charts' own defaults, read on first use.
	known *values.Tree
}

// Document returns the whole IstioOperator.
func (c *Config) Document() map[string]any {
	document := map[string]any{"spec": c.spec.Map()}
	maps.Copy(document, c.head)
	return document
}

// CheckComponents fails if a component could be read only in part, which --force
// must not pass over: a gateway might be taken for switched off.
func (c *Config) CheckComponents() error {
	raw, _ := c.spec.Get(values.Keys("components"))
	if !is[map[string]any](raw) {
		return nil
	}
	if err := manifest.Recode(raw, new(Components)); err != nil {
		return remedy.Add(fmt.Errorf("spec.components cannot be read, even if validation is skipped: %w", err), "Run without %s to see where", remedy.Force)
	}
	return nil
}

// Namespace is the control plane's.
func (c *Config) Namespace() string { return cmp.Or(c.Metadata.Namespace, DefaultNamespace) }

// Revision is the revision as the charts see it: empty unless one is named.
func (c *Config) Revision() string { return textAt(c.spec, "values", "revision") }

// Target is the installation that the Config describes.
func (c *Config) Target() Target {
	return Target{Namespace: c.Namespace(), Revision: cmp.Or(c.Revision(), DefaultRevision), Name: c.Metadata.Name}
}

// Get returns what is at a path, as the user wrote it. The caller must not change it.
func (c *Config) Get(path values.Path) (any, bool) { return c.spec.Get(path) }

// Text returns the scalar at a path as it prints, or "".
func (c *Config) Text(path values.Path) string {
	value, _ := c.spec.Get(path)
	return printed(value)
}

// IsTrue reports whether the value at a path is literally true.
func (c *Config) IsTrue(path values.Path) bool {
	value, _ := c.spec.Get(path)
	return value == true
}

// Values returns a copy of spec.values.
func (c *Config) Values() map[string]any {
	raw, _ := c.spec.Get(values.Keys("values"))
	fields, _ := raw.(map[string]any)
	return values.Merge(nil, fields)
}

// Finding returns a finding about a path, placed at the file and line that set it.
func (c *Config) Finding(code finding.Code, at values.Path, format string, args ...any) finding.Finding {
	origin := c.spec.OriginOf(at)
	return code.On(at.String(), format, args...).At(origin.File, origin.Line)
}

func printed(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

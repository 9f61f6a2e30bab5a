// Package chart renders Helm charts with Helm's own engine. The same inputs
// give the same objects: random values are replayed from the last render. It
// reads only the fs.FS that it is given.
package chart

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/davit-k8s/davit/internal/manifest"
)

// Limits on a chart with all its subcharts, unpacked.
const (
	maxBytes = 200 << 20
	maxFiles = 20_000
	maxDepth = 40
)

const metadataFile = "Chart.yaml"

// Chart is a loaded chart. Several goroutines may render it at once.
type Chart struct {
	helm  *helm.Chart
	files []*archive.BufferedFile
}

// Is reports whether a chart is at the root of fsys.
func Is(fsys fs.FS) bool {
	info, err := fs.Stat(fsys, metadataFile)
	return err == nil && !info.IsDir()
}

// Load reads the chart at the root of fsys, with its subcharts.
func Load(fsys fs.FS) (*Chart, error) {
	rules, err := ignoreRules(fsys)
	if err != nil {
		return nil, err
	}
	return load(fsys, rules)
}

// LoadPackaged is Load for what `helm package` made. Its .helmignore has done its work,
// and must not reach the subcharts that were archives then.
func LoadPackaged(fsys fs.FS) (*Chart, error) { return load(fsys, ignore.Empty()) }

func load(fsys fs.FS, rules *ignore.Rules) (*Chart, error) {
	r := reader{fsys: fsys, rules: rules}
	if err := r.readDir("."); err != nil {
		return nil, fmt.Errorf("read chart: %w", err)
	}
	loaded, err := loader.LoadFiles(r.files)
	if err != nil {
		return nil, fmt.Errorf("read chart: %w", cmp.Or(r.firstMistake(), err))
	}
	if countSubcharts(loaded) > maxSubcharts {
		return nil, fmt.Errorf("with their aliases, the subcharts of %s pass the limit of %d", loaded.Name(), maxSubcharts)
	}
	if version := loaded.Metadata.APIVersion; version != helm.APIVersionV1 && version != helm.APIVersionV2 {
		return nil, fmt.Errorf("chart %s has apiVersion %q; davit reads v1 and v2", loaded.Name(), version)
	}
	return &Chart{helm: loaded, files: r.files}, nil
}

// Name is the chart's name.
func (c *Chart) Name() string { return c.helm.Name() }

// Version is the chart's version.
func (c *Chart) Version() string { return c.helm.Metadata.Version }

// digest identifies the chart's content. Ignored files that come and go do not make it another chart.
func (c *Chart) digest() string {
	hash := sha256.New()
	for _, file := range c.files {
		if isIgnored(file.Name) {
			continue
		}
		hash.Write(fmt.Appendf(nil, "%q %d\n", file.Name, len(file.Data)))
		hash.Write(file.Data)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// checkComplete refuses what Helm would not install.
func (c *Chart) checkComplete() error {
	if c.helm.Metadata.Type == "library" {
		return fmt.Errorf("chart %s is a library, which contains nothing to install", c.Name())
	}
	var missing []string
	for _, wanted := range c.helm.Metadata.Dependencies {
		if !slices.ContainsFunc(c.helm.Dependencies(), func(sub *helm.Chart) bool { return sub.Name() == wanted.Name }) {
			missing = append(missing, wanted.Name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("chart %s depends on %s, which its charts/ folder lacks; run `helm dependency build`, or install the packaged chart",
			c.Name(), strings.Join(missing, ", "))
	}
	return nil
}

// clone copies what Helm changes when it switches subcharts on and off. It also
// sorts the subcharts, which Helm loads in random order.
func clone(chart *helm.Chart) *helm.Chart {
	copied, metadata := *chart, *chart.Metadata
	copied.Metadata = &metadata
	metadata.Dependencies = slices.Clone(metadata.Dependencies)
	for i, dependency := range metadata.Dependencies {
		metadata.Dependencies[i] = new(*dependency)
	}
	copied.SetDependencies()
	for _, sub := range slices.SortedFunc(slices.Values(chart.Dependencies()), func(a, b *helm.Chart) int {
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.Metadata.Version, b.Metadata.Version))
	}) {
		copied.AddDependency(clone(sub))
	}
	return &copied
}

func ignoreRules(fsys fs.FS) (*ignore.Rules, error) {
	data, err := manifest.ReadBytes(fsys, ignore.HelmIgnore)
	if err == nil && manifest.IsUTF16(data) {
		data, err = manifest.Text(ignore.HelmIgnore, data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read chart: %w", err)
	}
	rules, err := ignore.Parse(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ignore.HelmIgnore, err)
	}
	rules.AddDefaults()
	return rules, nil
}

// reader gathers a chart's files under one budget.
type reader struct {
	fsys  fs.FS
	rules *ignore.Rules
	files []*archive.BufferedFile
	bytes int64
	count int
	batch manifest.Batch
}

func (r *reader) readDir(dir string) error {
	entries, err := fs.ReadDir(r.fsys, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if isSkipped(name) {
			continue
		}
		// Stat follows links, as far as fsys lets it.
		info, err := fs.Stat(r.fsys, name)
		if err != nil {
			if link, linkErr := entry.Info(); isIgnored(name) || linkErr == nil && r.rules.Ignore(name, link) {
				continue
			}
			return fmt.Errorf("%w\nIf it is a link that the chart does not need, list it in .helmignore", err)
		}
		if r.rules.Ignore(name, info) {
			continue
		}
		if err := r.read(name, info); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) read(name string, info fs.FileInfo) error {
	if info.IsDir() {
		if err := r.spend(name, 0); err != nil {
			return err
		}
		return r.readDir(name)
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", name)
	}
	if err := r.spend(name, info.Size()); err != nil {
		return err
	}
	data, err := fs.ReadFile(r.fsys, name)
	if err != nil {
		return err
	}
	return r.add(name, data)
}

// add unpacks packed subcharts itself, because Helm would give each its own budget.
func (r *reader) add(name string, data []byte) error {
	dir, packed := strings.CutSuffix(name, ".tgz")
	if !packed || path.Dir(inOwnChart(name)) != "charts" {
		return r.keep(name, data)
	}
	files, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return fmt.Errorf("unpack %s: %w", name, err)
	}
	for _, file := range files {
		inner := path.Join(dir+"-packed", file.Name)
		if err := r.spend(inner, int64(len(file.Data))); err != nil {
			return err
		}
		if isSkipped(inner) {
			continue
		}
		if err := r.add(inner, file.Data); err != nil {
			return err
		}
	}
	return nil
}

// keep leaves line ends as they are, and what templates read through .Files
// too: their checksums must be those that Helm would give.
func (r *reader) keep(name string, data []byte) (err error) {
	if manifest.IsUTF16(data) && (isParsedByHelm(name) || containsObjects(name) && !isIgnored(name)) {
		data, err = manifest.Text(name, data)
	}
	if err == nil && isParsedByHelm(name) {
		err = r.batch.Check(name, data)
	}
	r.files = append(r.files, &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(data, []byte("\uFEFF"))})
	return err
}

// firstMistake gives the line and the fix, which Helm's own errors lack.
func (r *reader) firstMistake() error {
	for _, file := range r.files {
		if isParsedByHelm(file.Name) {
			if _, err := r.batch.Parse(file.Name, file.Data, manifest.Lenient); err != nil {
				return err
			}
		}
	}
	return nil
}

// inOwnChart returns a file's path in the innermost subchart that contains it.
func inOwnChart(name string) string {
	for {
		parts := strings.SplitN(name, "/", 3)
		if len(parts) < 3 || parts[0] != "charts" {
			return name
		}
		name = parts[2]
	}
}

func isParsedByHelm(name string) bool {
	return slices.Contains([]string{metadataFile, "Chart.lock", "values.yaml", "requirements.yaml", "requirements.lock"}, inOwnChart(name))
}

func containsObjects(name string) bool {
	folder, _, _ := strings.Cut(inOwnChart(name), "/")
	return folder == "templates" || folder == "crds"
}

func (r *reader) spend(name string, size int64) error {
	r.bytes += size
	r.count++
	switch {
	case r.bytes > maxBytes:
		return fmt.Errorf("at %s it passes the limit of %d MiB; list what is not needed in .helmignore", name, maxBytes>>20)
	case r.count > maxFiles:
		return fmt.Errorf("at %s it passes the limit of %d files; list what is not needed in .helmignore", name, maxFiles)
	case strings.Count(name, "/") > maxDepth:
		return fmt.Errorf("%s is more than %d folders deep; look for a link that leads in a circle", name, maxDepth)
	}
	return nil
}

// isSkipped leaves out an ignored file where Helm would take it for a template or a subchart, and git's own
// folder, which may contain credentials. Other ignored files are among .Files, as they are in Helm.
func isSkipped(name string) bool {
	own := inOwnChart(name)
	return path.Base(name) == ".git" || isIgnored(name) && (strings.HasPrefix(own, "templates/") || path.Dir(own) == "charts")
}

// isIgnored knows what editors and macOS leave in a folder, and what lies in a folder that they left.
// Where only a template would read a file, a name such as .env or seed.bak may be meant.
func isIgnored(name string) bool {
	if name == "." {
		return false
	}
	base := path.Base(name)
	if (containsObjects(name) || path.Dir(inOwnChart(name)) == "charts") && path.Ext(name) != ".tpl" && manifest.IsIgnored(name) {
		return true
	}
	return base == ".DS_Store" || base == "__MACOSX" || strings.HasPrefix(base, "._") || strings.HasPrefix(base, ".#") ||
		strings.HasSuffix(base, "~") || isIgnored(path.Dir(name))
}

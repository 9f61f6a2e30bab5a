package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	yamlv2 "go.yaml.in/yaml/v2"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/suggest"
)

// OpenVersion is Open for a location that may have versions to choose from: a
// chart in a repository, written REPOSITORY_URL/CHART or, for a repository
// that Helm knows, NAME/CHART; or an oci:// reference with no tag. version is
// exact or a range, and empty means the newest that is not a prerelease. The
// result's Location leaves the version out.
//
// It returns nil, and no error, if the location is not of these kinds.
func (f *Fetcher) OpenVersion(ctx context.Context, location, version string) (*Files, error) {
	if reference, ok := strings.CutPrefix(location, "oci://"); ok {
		if namesVersion(reference) {
			return nil, nil
		}
		return f.taggedVersion(ctx, location, version)
	}
	repository, name, certain := splitChartLocation(location, readHelmRepositories)
	if repository == nil {
		return nil, nil
	}
	index, err := f.chartIndex(ctx, repository)
	if err != nil {
		status, refused := errors.AsType[*StatusError](err)
		if certain || version != "" || errors.Is(err, errTooSlow) || refused && status.Code == http.StatusUnauthorized {
			return nil, err
		}
		return nil, nil // It may be the URL of a file.
	}
	if len(index[name]) == 0 {
		return nil, fmt.Errorf("the repository at %s has no chart %q; it has %s",
			repository.public(), name, listed(slices.Sorted(maps.Keys(index))))
	}
	return f.indexedVersion(ctx, repository, name, index[name], version)
}

// chartEntry is one version in a repository's index.yaml.
type chartEntry struct {
	Version string   `yaml:"version"`
	Digest  string   `yaml:"digest"`
	URLs    []string `yaml:"urls"`
}

func (f *Fetcher) chartIndex(ctx context.Context, repository *chartRepository) (map[string][]chartEntry, error) {
	address := repository.url.JoinPath("index.yaml").String()
	if index, read := f.indexes.Load(address); read {
		return index.(map[string][]chartEntry), nil
	}
	files, err := f.Download(ctx, Download{URL: address, repository: repository})
	if status, ok := errors.AsType[*StatusError](err); ok && status.Code == http.StatusUnauthorized {
		return nil, fmt.Errorf("%w\nLog in with: helm repo add NAME %s --username USER", err, suggest.ShellWord(repository.public()))
	}
	if err != nil {
		return nil, err
	}
	data, err := files.Bytes()
	if err == nil {
		err = new(manifest.Batch).Check(repository.public()+"/index.yaml", data)
	}
	if err != nil {
		return nil, err
	}
	// Indexes run to tens of megabytes, of which three fields matter.
	var index struct {
		Entries map[string][]chartEntry `yaml:"entries"`
	}
	if err := yamlv2.Unmarshal(data, &index); err != nil || index.Entries == nil {
		return nil, fmt.Errorf("%s/index.yaml is not the index of a chart repository", repository.public())
	}
	f.indexes.Store(address, index.Entries)
	return index.Entries, nil
}

func (f *Fetcher) indexedVersion(ctx context.Context, repository *chartRepository, name string, entries []chartEntry, version string) (*Files, error) {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e chartEntry) bool { return len(e.URLs) == 0 })
	versions := make([]string, len(entries))
	for i, entry := range entries {
		versions[i] = entry.Version
	}
	chosen, err := chooseVersion(versions, version)
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", name, err)
	}
	entry := entries[chosen]
	address, err := repository.resolve(entry.URLs[0])
	if err != nil {
		return nil, fmt.Errorf("chart %s %s: its URL in the index is not valid", name, entry.Version)
	}
	var files *Files
	if address.Scheme == "oci" {
		if !namesVersion(address.Path) {
			address.Path += ":" + entry.Version
		}
		files, err = f.Image(ctx, "oci://"+address.Host+address.Path)
	} else {
		files, err = f.Download(ctx, Download{URL: address.String(), SHA256: entry.Digest, repository: repository})
	}
	if err != nil {
		return nil, err
	}
	files.Location, files.Version = repository.public()+"/"+url.PathEscape(name), entry.Version
	return files, nil
}

// namesVersion reports whether an image reference has a tag or a digest.
func namesVersion(reference string) bool { return strings.ContainsAny(path.Base(reference), ":@") }

func (f *Fetcher) taggedVersion(ctx context.Context, location, wanted string) (*Files, error) {
	tags, err := f.Tags(ctx, location)
	version := wanted
	if err == nil {
		versions := versionsAmong(tags, wanted)
		var chosen int
		if chosen, err = chooseVersion(versions, wanted); err == nil {
			version = versions[chosen]
		} else if wanted == "" && slices.Contains(tags, "latest") {
			return nil, nil
		}
	}
	// Some registries let one pull but not list, and a proxy lists only what it has cached.
	if err != nil && !isWholeVersion(wanted) {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	files, pullErr := f.Image(ctx, location+":"+version)
	if err != nil && len(tags) > 0 && errors.Is(pullErr, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	if pullErr != nil {
		return nil, pullErr
	}
	files.Location, files.Version = location, strings.ReplaceAll(version, "_", "+")
	return files, nil
}

// versionsAmong leaves out tags such as 2 or 20240101, unless one is wanted by name:
// as versions, they would be newer than any release.
func versionsAmong(tags []string, wanted string) (versions []string) {
	for _, tag := range tags {
		if version := strings.ReplaceAll(tag, "_", "+"); isWholeVersion(version) || version == wanted {
			versions = append(versions, version)
		}
	}
	return versions
}

func isWholeVersion(text string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	return err == nil
}

// chooseVersion returns the position of the version spelt as wanted, else of
// the newest that wanted allows as a range.
func chooseVersion(versions []string, wanted string) (int, error) {
	if i := slices.Index(versions, wanted); i >= 0 && wanted != "" {
		return i, nil
	}
	allowed, err := semver.NewConstraint(cmp.Or(wanted, "*"))
	if err != nil {
		return 0, fmt.Errorf("%q is not a version or a range such as 1.2.x", wanted)
	}
	var parsed []*semver.Version
	for _, text := range versions {
		if version, err := semver.NewVersion(text); err == nil {
			parsed = append(parsed, version)
		}
	}
	slices.SortStableFunc(parsed, func(a, b *semver.Version) int { return b.Compare(a) })
	newest := make([]string, len(parsed))
	for i, version := range parsed {
		if allowed.Check(version) {
			return slices.Index(versions, version.Original()), nil
		}
		newest[i] = version.Original()
	}
	return 0, remedy.Add(fmt.Errorf("no version matches %s; there are %s", cmp.Or(wanted, "a stable release"), listed(newest)), "Choose one with %s", remedy.Version)
}

func listed(names []string) string { return cmp.Or(prose.Some(names, 12), "none") }

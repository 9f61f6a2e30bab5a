// Package charts finds the manifests folder of an Istio release: its charts and
// profiles. None is compiled in, so one davit serves many versions of Istio.
package charts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

const (
	// DefaultVersion is used when none is asked for and none is installed.
	DefaultVersion = "1.30.3"
	// MirrorVariable names the environment variable that replaces the site of releases.
	MirrorVariable = "DAVIT_ISTIO_RELEASES"

	releaseSite = "https://github.com/istio/istio/releases/download"
	// placeholder is every chart's version in Istio's source tree.
	placeholder  = "1.0.0"
	sourceSuffix = "-source"
)

// Set is one version's charts and profiles.
type Set struct {
	// FS contains charts/ and profiles/.
	FS       fs.FS
	Version  string
	Location string
	Digest   string
}

// Finder fetches Sets.
type Finder struct {
	Fetcher *fetch.Fetcher
	// Mirror, if set, is laid out like the site of releases.
	Mirror string
}

// IsSourceVersion reports whether a version was inferred from a source tree,
// and so names no release.
func IsSourceVersion(version string) bool { return strings.HasSuffix(version, sourceSuffix) }

// Find opens a directory, archive or URL, or with no location the release of a
// version. Given both, the version names the charts of a source tree.
func (f Finder) Find(ctx context.Context, location, version string) (*Set, error) {
	version = strings.TrimPrefix(version, "v")
	if _, err := semver.StrictNewVersion(version); version != "" && err != nil {
		return nil, fmt.Errorf("%q is not a version of Istio\nGive all three numbers, as in %s.", version, DefaultVersion)
	}
	if location == "" {
		return f.release(ctx, cmp.Or(version, DefaultVersion))
	}
	files, err := f.Fetcher.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	return open(files, version)
}

func (f Finder) release(ctx context.Context, version string) (*Set, error) {
	// The charts are the same in the archive of every platform.
	address := fmt.Sprintf("%s/%s/istio-%[2]s-linux-amd64.tar.gz", strings.TrimSuffix(cmp.Or(f.Mirror, releaseSite), "/"), version)
	files, err := f.download(ctx, address, version, true)
	if errors.Is(err, errNoChecksum) || errors.As(err, new(*fetch.ChecksumError)) {
		// It may be the cached checksum that is wrong.
		files, err = f.download(ctx, address, version, false)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, remedy.Add(fmt.Errorf("there is no release %s of Istio: %w", version, err), "Check %s, or pass charts with %s.", remedy.Version, remedy.Manifests)
	}
	if err != nil {
		return nil, remedy.Add(fmt.Errorf("fetch Istio %s: %w", version, err), "Offline, pass a release's archive or folder with %s, or set %s to a mirror.", remedy.Manifests, MirrorVariable)
	}
	return open(files, version)
}

var errNoChecksum = errors.New("the published checksum is not a SHA-256")

func (f Finder) download(ctx context.Context, address, version string, cachedChecksum bool) (*fetch.Files, error) {
	published, err := f.Fetcher.Download(ctx, fetch.Download{URL: address + ".sha256", Immutable: cachedChecksum})
	if err != nil {
		return nil, err
	}
	line, err := published.Bytes()
	if err != nil {
		return nil, err
	}
	checksum, _, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	if raw, err := hex.DecodeString(checksum); err != nil || len(raw) != sha256.Size {
		return nil, errNoChecksum
	}
	return f.Fetcher.Download(ctx, fetch.Download{URL: address, SHA256: checksum, Only: "istio-" + version + "/manifests"})
}

func open(files *fetch.Files, asked string) (*Set, error) {
	for _, fsys := range []fs.FS{files.FS, files.Inner().FS} {
		for _, dir := range []string{".", "manifests"} {
			if _, err := fs.Stat(fsys, path.Join(dir, "profiles/default.yaml")); err != nil {
				continue
			}
			root, err := fs.Sub(fsys, dir)
			if err != nil {
				return nil, err
			}
			version, err := versionOf(root, asked)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", files.Location, err)
			}
			return &Set{FS: root, Version: version, Location: files.Location, Digest: files.Digest}, nil
		}
	}
	return nil, remedy.Add(fmt.Errorf("%s does not contain Istio's charts: it has no profiles/default.yaml", files.Location),
		"Give %s a release of Istio, or the manifests folder in it.", remedy.Manifests)
}

func versionOf(root fs.FS, asked string) (string, error) {
	documents, err := manifest.ReadFile(root, "charts/base/Chart.yaml", manifest.Lenient)
	if err != nil {
		return "", err
	}
	var stated string
	if len(documents) > 0 {
		stated, _ = documents[0].TextOf("version")
	}
	switch {
	case stated == placeholder || stated == "":
		return cmp.Or(asked, sourceVersion(root)), nil
	case asked != "" && asked != stated:
		return "", remedy.Add(fmt.Errorf("these are the charts of Istio %s, not %s", stated, asked), "Leave out %s or %s.", remedy.Version, remedy.Manifests)
	}
	return stated, nil
}

// sourceVersion tells a source tree's minor version by the newest one that it
// can imitate. Revisions side by side need that much, to know which is newer.
func sourceVersion(root fs.FS) string {
	const prefix = "charts/base/files/profile-compatibility-version-"
	names, _ := fs.Glob(root, prefix+"*.yaml")
	newest := *semver.MustParse(placeholder)
	for _, name := range names {
		imitated, err := semver.NewVersion(strings.TrimSuffix(strings.TrimPrefix(name, prefix), ".yaml"))
		if err == nil && !imitated.LessThan(&newest) {
			newest = imitated.IncMinor()
		}
	}
	return newest.String() + sourceSuffix
}

package fetch

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Kind is the sort of place that a location names.
type Kind string

// The kinds of location.
const (
	Stdin Kind = "stdin"
	Path  Kind = "path"
	URL   Kind = "URL"
	Image Kind = "image"
	// Name is a bare word that names no file: perhaps a package.
	Name Kind = "name"
)

// KindOf tells locations apart. What exists on disk is a path. An image starts
// with a registry's host, has a tag or a digest, or is marked with oci://.
func KindOf(location string) Kind {
	switch scheme, _, hasScheme := strings.Cut(location, "://"); {
	case location == "-":
		return Stdin
	case hasScheme && (scheme == "oci" || scheme == "docker"):
		return Image
	case hasScheme:
		return URL
	}
	if _, err := os.Lstat(location); err == nil || filepath.IsAbs(location) || strings.HasPrefix(location, ".") {
		return Path
	}
	host, _, nested := strings.Cut(location, "/")
	switch {
	case namesFile(location):
		return Path
	case nested && (strings.ContainsAny(location, ":@") || strings.Contains(host, ".") || host == "localhost"):
		return Image
	case nested || strings.Contains(location, `\`):
		return Path
	}
	return Name
}

// Canonical names a location so that it means the same from any working
// directory, and contains no credentials.
func Canonical(location string) string {
	switch KindOf(location) {
	case Path, Name:
		if absolute, err := filepath.Abs(location); err == nil {
			return absolute
		}
	case URL:
		if address, err := url.Parse(location); err == nil {
			address.User = nil
			return address.String()
		}
	}
	return location
}

// namesFile reports whether a location ends as the name of a manifest or an archive does.
func namesFile(location string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".tar", ".gz", ".tgz", ".zip", ".zst"}, path.Ext(location))
}

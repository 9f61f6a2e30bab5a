package fetch

import (
	"cmp"
	"net/url"
	"os"
	"path"
	"strings"
)

// chartRepository is where an index.yaml is. Its URL holds the credentials.
type chartRepository struct {
	url *url.URL
	tls repositoryTLS
}

// public is the URL without credentials.
func (r *chartRepository) public() string {
	address := *r.url
	address.User, address.RawQuery = nil, ""
	return strings.TrimSuffix(address.String(), "/")
}

// resolve returns a chart's URL. The repository's credentials go with it only
// if it is on the same host.
func (r *chartRepository) resolve(reference string) (*url.URL, error) {
	address, err := r.url.JoinPath("index.yaml").Parse(reference)
	if err != nil {
		return nil, err
	}
	address.User = nil
	if address.Scheme == r.url.Scheme && address.Host == r.url.Host {
		address.User, address.RawQuery = r.url.User, cmp.Or(address.RawQuery, r.url.RawQuery)
	}
	return address, nil
}

// splitChartLocation returns the repository and the chart that a location may
// name. It is certain when Helm knows the repository.
func splitChartLocation(location string, known func() []helmRepository) (repository *chartRepository, name string, certain bool) {
	address, err := url.Parse(location)
	if err != nil || namesFile(address.Path) {
		return nil, "", false
	}
	dir, name := path.Split(strings.TrimSuffix(address.Path, "/"))
	if _, err := os.Lstat(location); err == nil || name == "" || dir == "" {
		return nil, "", false
	}
	if address.Scheme == "http" || address.Scheme == "https" {
		address.Path, address.RawPath = dir, ""
		repository = &chartRepository{url: address}
	}
	for _, entry := range known() {
		named := address.Scheme == "" && entry.Name+"/" == dir
		if !named && (repository == nil || strings.TrimSuffix(entry.URL, "/") != repository.public()) {
			continue
		}
		configured, err := url.Parse(entry.URL)
		if err != nil {
			continue
		}
		if entry.Username != "" {
			configured.User = url.UserPassword(entry.Username, entry.Password)
		}
		configured.User = cmp.Or(address.User, configured.User)
		return &chartRepository{url: configured, tls: entry.TLS}, name, true
	}
	return repository, name, false
}

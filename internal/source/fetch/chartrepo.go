package fetch

import (
	"cmp"
	"net/url"
	"os"
	"path"
	"strings"

	helmrepo "helm.sh/helm/v4/pkg/repo/v1"
)

// chartRepository is where an index.yaml is. Its URL contains the credentials.
type chartRepository struct {
	url *url.URL
	tls repositoryTLS
	// passCredentials is helm repo add's flag of that name.
	passCredentials bool
}

// public is the URL without credentials.
func (r *chartRepository) public() string {
	address := *r.url
	address.User, address.RawQuery = nil, ""
	return strings.TrimSuffix(address.String(), "/")
}

// resolve returns a chart's URL. The repository's credentials go with it only
// if it is on the same host, or the user has asked to pass them on.
func (r *chartRepository) resolve(reference string) (*url.URL, error) {
	address, err := r.url.JoinPath("index.yaml").Parse(reference)
	if err != nil {
		return nil, err
	}
	address.User = nil
	if sameOrigin(address, r.url) {
		address.User, address.RawQuery = r.url.User, cmp.Or(address.RawQuery, r.url.RawQuery)
	} else if r.passCredentials {
		address.User = r.url.User
	}
	return address, nil
}

// splitChartLocation returns the repository and the chart that a location may
// name. It is certain when Helm knows the repository.
func splitChartLocation(location string, known func() []*helmrepo.Entry) (repository *chartRepository, name string, certain bool) {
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
		if configured := repositoryOf(entry); configured != nil {
			configured.url.User = cmp.Or(address.User, configured.url.User)
			return configured, name, true
		}
	}
	return repository, name, false
}

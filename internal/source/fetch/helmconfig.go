package fetch

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"helm.sh/helm/v4/pkg/helmpath"
	helmregistry "helm.sh/helm/v4/pkg/registry"
	helmrepo "helm.sh/helm/v4/pkg/repo/v1"
)

// readHelmRepositories returns what `helm repo add` has saved. Having none is normal.
func readHelmRepositories() []*helmrepo.Entry {
	file, err := helmrepo.LoadFile(cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml")))
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(file.Repositories, func(entry *helmrepo.Entry) bool { return entry == nil })
}

// repositoryOf returns nil if the entry's URL is not valid.
func repositoryOf(entry *helmrepo.Entry) *chartRepository {
	address, err := url.Parse(entry.URL)
	if err != nil {
		return nil
	}
	if entry.Username != "" {
		address.User = url.UserPassword(entry.Username, entry.Password)
	}
	return &chartRepository{
		url: address, passCredentials: entry.PassCredentialsAll,
		tls: repositoryTLS{CAFile: entry.CAFile, CertFile: entry.CertFile, KeyFile: entry.KeyFile},
	}
}

// repositoryContaining returns the innermost of Helm's repositories that a URL lies in, or nil.
func repositoryContaining(address *url.URL) (found *chartRepository) {
	for _, entry := range readHelmRepositories() {
		r := repositoryOf(entry)
		if r != nil && sameOrigin(r.url, address) && strings.HasPrefix(address.Path, strings.TrimSuffix(r.url.Path, "/")+"/") &&
			(found == nil || len(r.url.Path) > len(found.url.Path)) {
			found = r
		}
	}
	return found
}

// repositoryTLS is how a repository's host is trusted, and how one proves oneself to it.
type repositoryTLS struct{ CAFile, CertFile, KeyFile string }

func (t repositoryTLS) transport() (*http.Transport, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	var err error
	if t.CAFile != "" {
		if config.RootCAs, err = systemRootsAnd(t.CAFile); err != nil {
			return nil, err
		}
	}
	if t.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("read the client certificate %s: %w", t.CertFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return transportWith(config), nil
}

func helmLoginFile() string {
	return cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath(helmregistry.CredentialsFileBasename))
}

// helmKeychain has what `helm registry login` saved, in Docker's format.
type helmKeychain struct{}

func (helmKeychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	path := helmLoginFile()
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return authn.Anonymous, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read Helm's logins: %w", err)
	}
	defer func() { _ = file.Close() }()
	config, err := dockerconfig.LoadFromReader(file)
	if err != nil {
		// The decoder's error may quote a credential.
		return nil, fmt.Errorf("%s is not a list of logins\nRemove it, and run helm registry login again", path)
	}
	host := target.RegistryStr()
	if host == name.DefaultRegistry {
		host = authn.DefaultAuthKey
	}
	login, err := config.GetAuthConfig(host)
	if err != nil {
		return nil, fmt.Errorf("read Helm's login for %s: %w", host, err)
	}
	return authenticatorOf(authn.AuthConfig{
		Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
	}), nil
}

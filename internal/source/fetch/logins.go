package fetch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/davit-k8s/davit/internal/manifest"
)

// Login is a credential for the repositories under Scope: HOST or HOST/PATH. A
// label of the host may be *.
type Login struct {
	Scope  string
	Config authn.AuthConfig
}

// ParseLogins reads a pull secret, in the form of .dockerconfigjson or of
// .dockercfg. Narrower scopes come first. Its error quotes nothing of the data.
func ParseLogins(data []byte) ([]Login, error) {
	var file struct {
		Auths map[string]authn.AuthConfig `json:"auths"`
	}
	if json.Unmarshal(data, &file) != nil || file.Auths == nil && json.Unmarshal(data, &file.Auths) != nil {
		return nil, errors.New("it is not a Docker configuration with credentials under \"auths\"")
	}
	var logins []Login
	for key, config := range file.Auths {
		scope := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"), "/")
		logins = append(logins, Login{Scope: fullName(strings.TrimSuffix(strings.TrimSuffix(scope, "/v1"), "/v2")), Config: config})
	}
	slices.SortFunc(logins, func(a, b Login) int {
		return cmp.Or(len(b.Scope)-len(a.Scope), cmp.Compare(b.Scope, a.Scope), cmp.Compare(a.Config.Auth, b.Config.Auth))
	})
	return logins, nil
}

// dockerHub is the names of that one registry. A login under any of them serves all.
var dockerHub = []string{name.DefaultRegistry, "docker.io", "registry-1.docker.io", "registry.hub.docker.com"}

// fullName spells Docker Hub as parsed references do.
func fullName(scope string) string {
	if host, _, _ := strings.Cut(scope, "/"); slices.Contains(dockerHub, host) {
		return name.DefaultRegistry + scope[len(host):]
	}
	return scope
}

func (l Login) covers(repo name.Repository) bool {
	host, folder, _ := strings.Cut(l.Scope, "/")
	// As paths, a * stays within one label.
	matches, _ := path.Match(strings.ReplaceAll(host, ".", "/"), strings.ReplaceAll(repo.RegistryStr(), ".", "/"))
	return (matches || host == fullName(repo.RegistryStr())) && (folder == "" || within(repo.RepositoryStr(), folder))
}

// ForTenant returns a Fetcher that tries these logins before its own. It takes
// from the cache only what was pulled from the same repository with a login
// that it has, so knowing a digest gives no way to another tenant's image.
func (f *Fetcher) ForTenant(logins []Login) *Fetcher {
	return &Fetcher{options: f.options, transport: f.transport, pulls: f.pulls, admitted: f.admitted, rawStdin: f.rawStdin, tenant: true, logins: logins}
}

// credentials returns what to try for a repository, in order. The last may be anonymous.
func (f *Fetcher) credentials(repo name.Repository) ([]authn.AuthConfig, error) {
	logins := f.logins
	if file := f.options.LoginFile; file != "" {
		// Read each time, since a mounted Secret is rotated in place.
		data, err := manifest.ReadText(file)
		var own []Login
		if err == nil {
			own, err = ParseLogins(data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read the pull secret %s: %w", file, err)
		}
		logins = slices.Concat(logins, own)
	}
	var configs []authn.AuthConfig
	for _, login := range logins {
		if login.covers(repo) {
			configs = append(configs, login.Config)
		}
	}
	saved, err := f.savedLogins(repo)
	return append(configs, saved...), err
}

// savedLogins returns the logins of every keychain, since one may be stale. With none, it returns the anonymous one.
// A keychain that cannot be read, such as one whose helper is missing, matters only if no other has a login.
func (f *Fetcher) savedLogins(repo name.Repository) ([]authn.AuthConfig, error) {
	keychains := []authn.Keychain{f.options.Keychain}
	if f.options.Keychain == nil {
		keychains = []authn.Keychain{authn.DefaultKeychain, helmKeychain{}, hubKeychain{dockerLoginFile()}, hubKeychain{helmLoginFile()}}
	}
	var configs []authn.AuthConfig
	var failure error
	for _, keychain := range keychains {
		for _, target := range namesOf(repo) {
			config, err := lookUp(keychain, target)
			if failure = cmp.Or(failure, err); config != (authn.AuthConfig{}) && !slices.Contains(configs, config) {
				configs = append(configs, config)
			}
		}
	}
	if len(configs) == 0 {
		return []authn.AuthConfig{{}}, failure
	}
	return configs, nil
}

func lookUp(keychain authn.Keychain, target authn.Resource) (authn.AuthConfig, error) {
	authenticator, err := keychain.Resolve(target)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	config, err := authenticator.Authorization()
	if err != nil {
		return authn.AuthConfig{}, err
	}
	return *config, nil
}

// hubKeychain finds a login for Docker Hub in a file under a name that Docker's library does not look for.
type hubKeychain struct{ file string }

func (k hubKeychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	if target.RegistryStr() != name.DefaultRegistry {
		return authn.Anonymous, nil
	}
	// The file's own keychain reports what is wrong with it.
	data, _ := os.ReadFile(k.file)
	logins, _ := ParseLogins(data)
	for _, login := range logins {
		if login.Scope == name.DefaultRegistry && login.Config.Password != "" {
			return authn.FromConfig(login.Config), nil
		}
	}
	return authn.Anonymous, nil
}

func dockerLoginFile() string {
	return filepath.Join(cmp.Or(os.Getenv(dockerconfig.EnvOverrideConfigDir), dockerconfig.Dir()), dockerconfig.ConfigFileName)
}

// loginKey is a name under which a login may be saved. Unlike a parsed reference, it keeps its spelling.
type loginKey string

func (k loginKey) String() string      { return string(k) }
func (k loginKey) RegistryStr() string { return string(k) }

func namesOf(repo name.Repository) []authn.Resource {
	names := []authn.Resource{repo}
	if slices.Contains(dockerHub, repo.RegistryStr()) {
		for _, host := range dockerHub {
			if host != repo.RegistryStr() {
				names = append(names, loginKey(host))
			}
		}
	}
	return names
}

// firstLogin is a keychain for writing, where there is no second try.
type firstLogin struct{ *Fetcher }

func (f firstLogin) Resolve(target authn.Resource) (authn.Authenticator, error) {
	repo, ok := target.(name.Repository)
	if !ok {
		return cmp.Or[authn.Keychain](f.options.Keychain, authn.DefaultKeychain).Resolve(target)
	}
	logins, err := f.credentials(repo)
	if err != nil {
		return nil, err
	}
	return authenticatorOf(logins[0]), nil
}

func authenticatorOf(config authn.AuthConfig) authn.Authenticator {
	if config == (authn.AuthConfig{}) {
		return authn.Anonymous
	}
	return authn.FromConfig(config)
}

package ops

import (
	"encoding/pem"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/mirror"
	"github.com/davit-k8s/davit/internal/release/relocate"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/signature"
)

// PullRequest says how to reach registries, and what to accept from them. Proxies come from the environment.
type PullRequest struct {
	// Mirrors are each SOURCE=TARGET, and come before those of SettingsFile.
	Mirrors                                      []string
	SettingsFile, PolicyFile, CAFile, SecretFile string
}

// Pull is a PullRequest with its files read.
type Pull struct {
	settings mirror.Settings
	policy   *signature.Policy
	options  fetch.Options
}

// ReadPull reads the files of a request. With an error it returns a Pull that admits no image.
func ReadPull(r PullRequest) (*Pull, error) {
	p := &Pull{}
	err := p.readSettings(r)
	if err == nil && r.PolicyFile != "" {
		p.policy, err = signature.Load(r.PolicyFile)
		p.options.Policy = p.policy
	}
	if err != nil {
		p.options.Policy = refuseAll{err}
	}
	return p, err
}

// Mirrors returns where workloads pull from.
func (p *Pull) Mirrors() relocate.Rules { return p.settings.Rules() }

// Fetcher returns one for a server, which has no standard input.
func (p *Pull) Fetcher(log func(message string)) *fetch.Fetcher {
	options := p.options
	options.Progress = log
	return fetch.New(options)
}

func (c *Client) fetchOptions() fetch.Options {
	options := c.config.Pull.options
	options.Stdin, options.Progress = c.config.Stdin, func(message string) { c.notify("%s", message) }
	return options
}

func (p *Pull) readSettings(r PullRequest) error {
	extra, err := fetch.ParseMirrors(r.Mirrors)
	if err != nil {
		return RequestError{err}
	}
	if file := r.SettingsFile; file != "" {
		if p.settings, err = mirror.LoadSettings(file); err != nil {
			return err
		}
		if p.settings.RegistryCA, err = certificatesIn("registryCA in "+file, p.settings.RegistryCA); err != nil {
			return err
		}
	}
	if r.CAFile != "" {
		data, err := manifest.ReadText(r.CAFile)
		if err != nil {
			return fmt.Errorf("read the extra CAs: %w", err)
		}
		// The line break keeps an empty file from passing for none.
		more, err := certificatesIn(r.CAFile, string(data)+"\n")
		if err != nil {
			return err
		}
		if !strings.Contains(p.settings.RegistryCA, more) {
			p.settings.RegistryCA += more
		}
	}
	p.settings.Mirrors = slices.Concat(extra, p.settings.Mirrors)
	p.options = fetch.Options{LoginFile: r.SecretFile, Mirrors: p.settings.Mirrors, Downloads: p.settings.Downloads}
	if p.settings.RegistryCA != "" {
		p.options.Transport, err = fetch.Trusting([]byte(p.settings.RegistryCA))
	}
	return err
}

// certificatesIn takes only the certificates, since a key beside them must reach no file and no ConfigMap.
func certificatesIn(place, text string) (string, error) {
	var certificates []byte
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if certificates == nil && text != "" {
		return "", fmt.Errorf("%s contains no certificate in PEM form", place)
	}
	return string(certificates), nil
}

// refuseAll stands in for a policy that could not be read.
type refuseAll struct{ err error }

// Admit refuses every image, with the error from reading the policy.
func (r refuseAll) Admit(name.Reference, string, iter.Seq2[fetch.Signature, error]) error {
	return r.err
}

// Package mirror copies what installs need to a registry, directly or by way of
// an archive. Every manifest and blob keeps its digest; only catalogs are made
// anew, with no more than what was copied.
package mirror

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release/relocate"
)

const (
	apiVersion   = "davit.dev/v1alpha1"
	settingsKind = "MirrorSettings"
)

// Settings is what makes the command line and the controller use a mirror. It contains no credential.
type Settings struct {
	APIVersion string           `json:"apiVersion"`
	Kind       string           `json:"kind"`
	Mirrors    relocate.Mirrors `json:"mirrors,omitempty"`
	// Downloads is the repository that stores the content of URLs.
	Downloads string `json:"downloads,omitempty"`
	// RegistryCA is certificates in PEM form.
	RegistryCA string `json:"registryCA,omitempty"`
	// ImagePullSecrets names Secrets for the pods that pull from a mirror.
	ImagePullSecrets []string `json:"imagePullSecrets,omitempty"`
}

// LoadSettings reads a settings file and checks it.
func LoadSettings(file string) (s Settings, err error) {
	data, err := manifest.ReadPath(file)
	if err != nil {
		return s, fmt.Errorf("read the mirror settings: %w", err)
	}
	if err := manifest.UnmarshalVersioned(file, data, apiVersion, settingsKind, &s); err != nil {
		return s, err
	}
	if err := s.Check(); err != nil {
		return s, fmt.Errorf("%s: %w", file, err)
	}
	return s, nil
}

// Check returns the first thing that is wrong with the settings.
func (s Settings) Check() error {
	for i, m := range s.Mirrors {
		if !m.Valid() {
			return fmt.Errorf("mirror %d needs a source and a target, each HOST or HOST/PATH", i+1)
		}
	}
	if s.Downloads != "" && !relocate.IsPrefix(s.Downloads) {
		return fmt.Errorf("downloads is %q, not HOST/PATH", s.Downloads)
	}
	for _, name := range s.ImagePullSecrets {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("%q cannot be the name of an image pull secret", name)
		}
	}
	return nil
}

// Marshal returns the settings as a file.
func (s Settings) Marshal() ([]byte, error) {
	s.APIVersion, s.Kind = apiVersion, settingsKind
	return manifest.Marshal(s)
}

// Rules is the part that concerns workloads.
func (s Settings) Rules() relocate.Rules {
	return relocate.Rules{Mirrors: s.Mirrors, PullSecrets: s.ImagePullSecrets}
}

// over returns s, with whatever of older settings it does not replace.
func (s Settings) over(old Settings) Settings {
	all := slices.Concat(s.Mirrors, old.Mirrors)
	slices.SortStableFunc(all, func(a, b relocate.Mirror) int { return cmp.Compare(a.Source, b.Source) })
	s.Mirrors = slices.CompactFunc(all, func(a, b relocate.Mirror) bool { return a.Source == b.Source })
	s.Downloads, s.RegistryCA = cmp.Or(s.Downloads, old.Downloads), cmp.Or(s.RegistryCA, old.RegistryCA)
	if len(s.ImagePullSecrets) == 0 {
		s.ImagePullSecrets = old.ImagePullSecrets
	}
	return s
}

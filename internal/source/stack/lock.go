package stack

import (
	"fmt"
	"maps"
	"net/url"
	"path"
	"strings"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/remedy"
)

// lockFormat changes only when an older davit would misread a lock.
const lockFormat = 1

// Lock pins what a stack's components resolved to. It is stored, so fields keep their names.
type Lock struct {
	FormatVersion int  `json:"formatVersion"`
	Components    Pins `json:"components"`
}

// Pins is keyed by component, or for what an operator depends on by COMPONENT/PACKAGE.
type Pins map[string]Pin

// Dependencies returns the pins of what a component depends on, by package.
func (p Pins) Dependencies(c *Component) Pins {
	dependencies := Pins{}
	for key, pin := range p {
		if name, ok := strings.CutPrefix(key, c.Name+separator); ok {
			dependencies[name] = pin
		}
	}
	return dependencies
}

// SetDependencies replaces the pins of what a component depends on.
func (p Pins) SetDependencies(c *Component, dependencies Pins) {
	maps.DeleteFunc(p, func(key string, _ Pin) bool { return strings.HasPrefix(key, c.Name+separator) })
	for name, pin := range dependencies {
		p[c.Name+separator+name] = pin
	}
}

// Pin is one component's entry in a Lock.
type Pin struct {
	// Source, Range and Channel are what the stack asked for. If one changes, the Pin lapses.
	Source  string `json:"source"`
	Range   string `json:"range,omitempty"`
	Channel string `json:"channel,omitempty"`

	Version string `json:"version,omitempty"`
	Digest  string `json:"digest,omitempty"`
}

// LockName returns the name of the lock file beside a stack file.
func LockName(file string) string { return strings.TrimSuffix(file, path.Ext(file)) + ".lock" }

// ParseLock reads a lock file. No data is an empty lock.
func ParseLock(file string, data []byte) (Lock, error) {
	var lock Lock
	documents, err := manifest.Parse(file, data, manifest.Strict)
	if err != nil || len(documents) == 0 {
		return lock, err
	}
	if err := documents[0].DecodeAt(&lock.FormatVersion, "formatVersion"); err != nil {
		return lock, err
	}
	if lock.FormatVersion > lockFormat {
		return lock, fmt.Errorf("%s has format %d, and this davit reads format %d\nGet a newer davit", file, lock.FormatVersion, lockFormat)
	}
	if err := manifest.Unmarshal(file, data, &lock); err != nil {
		return lock, err
	}
	if lock.FormatVersion != lockFormat {
		return lock, documents[0].Errorf([]any{"formatVersion"}, "formatVersion is not %d", lockFormat).
			WithFix("Restore the file, or delete it and run: %s", refreshCommand())
	}
	return lock, nil
}

// Marshal returns the text of a lock file.
func (l Lock) Marshal() ([]byte, error) {
	l.FormatVersion = lockFormat
	data, err := manifest.Marshal(l)
	return fmt.Appendf(nil, "# Written by davit. Refresh it with: %s\n%s", refreshCommand(), data), err
}

// PinOf returns the Pin of a component that resolved to a version and a digest.
func PinOf(c *Component, version, digest string) Pin {
	source := c.Source
	if address, err := url.Parse(source); err == nil && address.User != nil {
		address.User = nil
		source = address.String()
	}
	return Pin{Source: source, Range: c.Version, Channel: c.Channel, Version: version, Digest: digest}
}

// Find returns a component's Pin, if the stack still asks for what it pins.
func (l Lock) Find(c *Component) (Pin, bool) {
	pin, ok := l.Components[c.Name]
	if !ok || pin != PinOf(c, pin.Version, pin.Digest) {
		return Pin{}, false
	}
	return pin, true
}

// Lapsed warns if a component has a Pin that Find does not return.
func (l Lock) Lapsed(c *Component) finding.List {
	_, pinned := l.Components[c.Name]
	if _, locked := l.Find(c); locked || !pinned {
		return nil
	}
	return finding.List{LockLapsed.On(c.Name, "its source, version or channel is not the one in the lock file, so its version is chosen afresh").
		WithFix("If that is meant, run: %s", refreshCommand())}
}

// Verify compares what was fetched under a name with the Pin.
func (p Pin) Verify(name, digest string) finding.List {
	if p.Digest == "" || p.Digest == digest {
		return nil
	}
	return finding.List{LockMismatch.On(name, "its digest is %s, and the lock file has %s", digest, p.Digest).
		WithFix("Find out why it changed. To accept it, run: %s", refreshCommand())}
}

func refreshCommand() remedy.Command { return remedy.Davit("render", "STACK", remedy.UpdateLock) }

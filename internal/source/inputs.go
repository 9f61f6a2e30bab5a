package source

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/values"
)

// Settings is the choices, other than values, that an install's record keeps for its upgrades.
type Settings struct {
	// Watch is the namespaces that an operator should serve.
	Watch   []string `json:"watch,omitempty"`
	Profile string   `json:"profile,omitempty"`
	// Certs is who issues serving certificates. Empty means davit.
	Certs   string  `json:"certs,omitempty"`
	NoDeps  bool    `json:"noDeps,omitempty"`
	CRDs    CRDMode `json:"crds,omitempty"`
	NoHooks bool    `json:"noHooks,omitempty"`
}

// over returns s, with what it leaves unset taken from base.
func (s Settings) over(base Settings) Settings {
	if len(s.Watch) == 0 {
		s.Watch = base.Watch
	}
	s.Profile = cmp.Or(s.Profile, base.Profile)
	s.Certs = cmp.Or(s.Certs, base.Certs)
	s.NoDeps = s.NoDeps || base.NoDeps
	s.NoHooks = s.NoHooks || base.NoHooks
	s.CRDs = cmp.Or(s.CRDs, base.CRDs)
	return s
}

// inputs is the content of Release.Inputs. It is stored, so fields keep their names.
type inputs struct {
	Settings
	Values *values.Tree `json:"values,omitempty"`
	// Given is missing from older records.
	Given given `json:"given,omitzero"`
}

// given counts what the values came from. That tells a flag that is left out from
// a line that is taken out of a file, whatever the files are called on each run.
type given struct {
	Files int `json:"files,omitempty"`
	Sets  int `json:"sets,omitempty"`
}

func (j *job) encodeInputs() (json.RawMessage, error) {
	return inputs{Settings: j.Settings, Values: j.values, Given: j.given}.encode()
}

func (in inputs) encode() (json.RawMessage, error) {
	if in.Values.Empty() {
		in.Values = nil
	}
	return json.Marshal(in)
}

// ledgerOf returns a Release's values by their files. An older record does not know the files, and nor does a controller's.
func ledgerOf(rel *release.Release, recorded *values.Tree) values.Ledger {
	var ledger values.Ledger
	if json.Unmarshal(rel.Provenance, &ledger) == nil && reflect.DeepEqual(ledger.Tree().Map(), recorded.Map()) {
		return ledger
	}
	return values.Ledger{{Values: recorded}}
}

func inputsOf(rel *release.Release) (inputs, error) {
	in := inputs{Values: values.New()}
	if len(rel.Inputs) == 0 {
		return in, nil
	}
	var other controllerInputs
	if err := cmp.Or(json.Unmarshal(rel.Inputs, &in), json.Unmarshal(rel.Inputs, &other)); err != nil {
		return in, fmt.Errorf("read the recorded inputs of %s: %w", rel.ID, err)
	}
	if translated, ok := other.of(rel); ok {
		return translated, nil
	}
	return in, nil
}

// finish records the job's inputs in the root Release, and applies its CRD mode.
func (l *Loader) finish(ctx context.Context, j *job, result *Result) (err error) {
	root := result.Root()
	if root.Inputs, err = j.encodeInputs(); err != nil {
		return err
	}
	result.Findings = append(result.Findings, j.CRDs.apply(root)...)
	if j.CRDs == SkipCRDs {
		result.Findings = append(result.Findings, l.withoutUserRoles(ctx, root)...)
	}
	if j.depth == 0 {
		if err := l.carryGenerated(ctx, root, j.last, j.Regenerate); err != nil {
			return err
		}
	}
	if root.Provenance = nil; j.ledger.HasFiles() {
		root.Provenance, err = json.Marshal(j.ledger)
	}
	return err
}

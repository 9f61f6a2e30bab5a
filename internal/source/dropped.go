package source

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
)

// guardInputs blocks an install that leaves out inputs of the previous revision, if that matters.
// It finds out by rendering once more with them, which only such a run pays for.
func (l *Loader) guardInputs(ctx context.Context, j *job, previous *release.Release, result *Result) error {
	before, err := inputsOf(previous)
	if err != nil {
		return err
	}
	root := result.Root()
	if j.CRDs == OnlyCRDs && !previous.OnlyCRDs {
		result.Findings = append(result.Findings, OnlyCRDsRemovesRest.On(previous.ID.String(), "installing only the CRDs would delete all of %s but its CRDs", previous.Name).
			WithFix("Give the CRDs an install of their own, with %s.", remedy.Name.Is(previous.Name+"-crds")))
		return nil
	}
	if previous.Package != root.Package {
		return nil
	}
	// The same values, spelt in other flags, are no reason for a revision.
	if same, err := (inputs{Settings: j.Settings, Values: j.values, Given: before.Given}).encode(); err == nil && bytes.Equal(same, previous.Inputs) {
		root.Inputs = previous.Inputs
		return nil
	}
	dropped := l.dropped(ctx, j, before, root)
	if len(dropped) > 0 && l.BeforeFailure != nil {
		// Leaving out what made a run fail is the way back to the revision that worked.
		worked, err := l.BeforeFailure(ctx, root.ID)
		if err != nil {
			return err
		}
		if worked != nil {
			if before, err = inputsOf(worked); err != nil {
				return err
			}
			dropped = l.dropped(ctx, j, before, root)
		}
	}
	result.Findings = append(result.Findings, dropped...)
	return ctx.Err()
}

func (l *Loader) dropped(ctx context.Context, j *job, before inputs, root *release.Release) finding.List {
	return slices.Concat(l.droppedSettings(ctx, j, before.Settings, root), l.droppedValues(ctx, j, before, root))
}

func (l *Loader) droppedSettings(ctx context.Context, j *job, before Settings, root *release.Release) finding.List {
	missing := j.leftOut(before)
	if len(missing) == 0 {
		return nil
	}
	with := *j
	with.Settings = j.over(before)
	with.NoDeps, with.NoHooks = j.NoDeps, j.NoHooks
	effect := effectOf(l.tryLoad(ctx, &with), root)
	if !effect.changes {
		return nil
	}
	drop := []remedy.Setting{InputsDropped.Allow("")}
	if before.Profile != "" && j.Profile == "" {
		drop = slices.Insert(drop, 0, remedy.Profile.Is("default"))
	}
	return finding.List{InputsDropped.On(root.ID.String(), "it was installed with options that this command lacks, and leaving them out %s", effect).
		WithFix("Pass %s again, or keep that with: %s. To drop it, pass %s.", remedy.Join(missing, " "), root.Command("upgrade"), remedy.Join(drop, " or "))}
}

// leftOut returns the settings that made before and that s does not give.
func (s Settings) leftOut(before Settings) (missing []remedy.Setting) {
	if before.Profile != "" && s.Profile == "" {
		missing = append(missing, remedy.Profile.Is(before.Profile))
	}
	if len(before.Watch) > 0 && len(s.Watch) == 0 {
		missing = append(missing, remedy.Watch.Is(strings.Join(before.Watch, ",")))
	}
	if before.Certs != "" && s.Certs == "" {
		missing = append(missing, remedy.Certs.Is(before.Certs))
	}
	if before.CRDs != "" && s.CRDs == "" {
		missing = append(missing, remedy.Setting{Option: map[CRDMode]remedy.Option{OnlyCRDs: remedy.OnlyCRDs, SkipCRDs: remedy.SkipCRDs}[before.CRDs]})
	}
	return missing
}

// droppedValues lets an edit to a file through, since that is a change of the source. Leaving out
// one flag of several may remove no object. Leaving out every file, or giving an empty one, may change none.
func (l *Loader) droppedValues(ctx context.Context, j *job, before inputs, root *release.Release) finding.List {
	if !lacksKeys(j.values.Map(), before.Values.Map()) {
		return nil
	}
	unknown := before.Given == given{}
	fewerFiles := j.given.Files < before.Given.Files
	emptied := len(j.emptyFiles) > 0 && (fewerFiles || unknown)
	all := emptied || j.values.Empty() || fewerFiles && j.given.Files == 0
	if !all && !unknown && !fewerFiles && j.given.Sets >= before.Given.Sets {
		return nil
	}
	with := *j
	with.values = values.New(values.Layer{Values: before.Values.Map()}, values.Layer{Values: j.values.Map()})
	effect := effectOf(l.tryLoad(ctx, &with), root)
	switch {
	case len(effect.removed) == 0 && (!all || !effect.changes):
		return nil
	case emptied:
		return finding.List{InputEmpty.On(j.emptyFiles[0], "the file sets nothing, and losing the values of %s %s", root.ID, effect).
			WithFix("Check the step that wrote it. To drop those values, pass %s.", InputEmpty.Allow(""))}
	}
	return finding.List{InputsDropped.On(root.ID.String(), "it was installed with values of your own, and leaving them out %s", effect).
		WithFix("Pass them again with %s or %s, or keep them with: %s. To drop them, pass %s.", remedy.Values, remedy.Set, root.Command("upgrade"), InputsDropped.Allow(""))}
}

// tryLoad returns nil for inputs that the source no longer takes.
func (l *Loader) tryLoad(ctx context.Context, j *job) *release.Release {
	if result, err := l.load(ctx, j); err == nil && len(result.Releases) > 0 {
		return result.Root()
	}
	return nil
}

// lacksKeys reports whether other sets a key that have does not. A list counts as one value.
func lacksKeys(have, other map[string]any) bool { return len(without(other, have)) > 0 }

// effect is what it does to an install to leave inputs out.
type effect struct {
	changes bool
	removed []string
}

// effectOf compares the renders with and without the inputs. If with is nil, nothing shows them to be the same.
func effectOf(with, without *release.Release) effect {
	if with == nil {
		return effect{changes: true}
	}
	// Manifests are decoded JSON, which always encodes.
	a, _ := json.Marshal(with.Components)
	b, _ := json.Marshal(without.Components)
	return effect{changes: !bytes.Equal(a, b), removed: removedObjects(with, without)}
}

func (e effect) String() string {
	if len(e.removed) == 0 {
		return "would change its objects"
	}
	return "would remove " + prose.Some(e.removed, 3)
}

// removedObjects names what before has and next lacks. An object with no namespace stands for one in any.
func removedObjects(before, next *release.Release) (removed []string) {
	namespaces := map[release.Ref][]string{}
	for _, c := range next.Components {
		for _, object := range c.Objects {
			ref := release.RefOf(object.Manifest)
			key := release.Ref{Group: ref.Group, Kind: ref.Kind, Name: ref.Name}
			namespaces[key] = append(namespaces[key], ref.Namespace)
		}
	}
	for _, c := range before.Components {
		for _, object := range c.Objects {
			ref := release.RefOf(object.Manifest)
			matches := func(namespace string) bool {
				return namespace == ref.Namespace || namespace == "" || ref.Namespace == ""
			}
			if !slices.ContainsFunc(namespaces[release.Ref{Group: ref.Group, Kind: ref.Kind, Name: ref.Name}], matches) {
				removed = append(removed, ref.String())
			}
		}
	}
	return removed
}

// acceptRetyped takes back a chart's InputsDropped if the job sets every key that the adopted Helm release did.
func (l *Loader) acceptRetyped(ctx context.Context, j *job, result *Result) error {
	if !result.Findings.Has(InputsDropped) {
		return nil
	}
	last, err := l.last(ctx, j, result.Root().ID)
	if err != nil {
		return err
	}
	adopted, typed := values.New(), j.values.Map()
	if err := json.Unmarshal([]byte(last.Generated[helmValuesKey]), adopted); err != nil {
		return err
	}
	if !j.global.Empty() {
		typed = values.Merge(map[string]any{"global": j.global.Map()}, typed)
	}
	if !lacksKeys(typed, adopted.Map()) {
		result.Findings = slices.DeleteFunc(result.Findings, func(f finding.Finding) bool { return f.Code == InputsDropped })
	}
	return nil
}

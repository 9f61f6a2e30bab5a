// Package plan works out what must change, and in what order. It does no I/O:
// a Draft says what it needs to know, and is finished with the answers.
package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// Options is what the user has decided about a run.
type Options struct {
	Waivers finding.Waivers
	// Backup is the file to which data is exported before any is lost.
	Backup string
	// Rules convert the stored objects of a CRD that changes. Repair lets Helm's records be moved off a version that goes.
	Rules  rules.Set
	Repair bool
	// Adopt says whether an object that nobody's mark is on may be taken over. Nil adopts none.
	Adopt func(live *unstructured.Unstructured) bool
	// Leftovers is unmarked objects of an earlier installer, to be pruned too.
	Leftovers []release.Ref
	// NoWait leaves out the waits that nothing unsafe depends on.
	NoWait bool
	// NoHooks leaves out the hooks of a recorded Release.
	NoHooks bool
	// DeleteCRDs makes an uninstall delete its CRDs.
	DeleteCRDs bool
	// Named is the objects that go when they leave the install, although they would count as data.
	Named []release.Ref
	// Preceding is the installs that the same run removes first. What they share counts as this one's alone.
	Preceding []release.ID
	// RollbackTo is the revision that a rollback restores, and zero for anything else.
	RollbackTo int
	// Undoes is the failed run that this one follows by itself, if there is one.
	Undoes *Plan

	// ManagerKind is the kind of the object for which a controller asks, and empty for the command line.
	ManagerKind string
	// Owner is made the owner of the objects that may go when it does.
	Owner *Owner
	// Account is the service account that writes the install's objects, but for privileged ones.
	Account *release.ID
	// DeleteKept makes an uninstall delete what the Release asks to keep, unless it contains data.
	DeleteKept bool
	// NoDryRuns makes a plan that is only looked at cheaper. It misses what the server would refuse.
	NoDryRuns bool
}

// Action is what a plan does to an object.
type Action string

// The actions.
const (
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	// Adopt takes an object that is not yet this install's.
	Adopt Action = "adopt"
	// Share adds the install as an owner of another install's object.
	Share  Action = "share"
	Delete Action = "delete"
	// Keep lets go of an object and leaves it in the cluster.
	Keep    Action = "keep"
	RunHook Action = "hook"
	Stop    Action = "stop"
	Probe   Action = "probe"
	Migrate Action = "migrate"
	Convert Action = "convert"
	Repair  Action = "repair"
	Detach  Action = "detach"
	BackUp  Action = "backup"
)

// Change is one row of a plan.
type Change struct {
	Action Action `json:"action"`
	release.Ref
	Component string `json:"component,omitempty"`
	Note      string `json:"note,omitempty"`
	// Objects is how many custom resources a CRD has, where the plan counted them.
	Objects *int                `json:"objects,omitempty"`
	Diff    []fields.Difference `json:"diff,omitempty"`
	// Effect is what else goes with the write.
	Effect *effect.Effect `json:"effect,omitempty"`
	// Costs is the part of the note that tells of others' values which go, and of pods which a scale-down stops. It names no other object.
	Costs []string `json:"-"`
	// Untouched means that the row only informs: no step writes the object.
	Untouched bool `json:"-"`
	// Conceals means that the diff hides part of a value that is replaced.
	Conceals bool `json:"-"`
}

// Node is a component's place in the graph.
type Node struct {
	Name      string   `json:"name"`
	DependsOn []string `json:"dependsOn,omitempty"`
	Objects   int      `json:"objects"`
}

// Plan is what one run does to one install.
type Plan struct {
	Install   release.ID       `json:"install"`
	Package   string           `json:"package"`
	Operation record.Operation `json:"operation"`
	// From and To are versions. From is empty for a first install, To for an uninstall.
	From     string `json:"from,omitempty"`
	To       string `json:"to,omitempty"`
	Revision int    `json:"revision,omitempty"`
	// Resumes means that an earlier run began this and did not finish.
	Resumes bool `json:"resumes,omitempty"`
	// Components is in an order in which each follows what it depends on.
	Components []Node       `json:"components,omitempty"`
	Changes    []Change     `json:"changes"`
	Unchanged  int          `json:"unchanged"`
	Findings   finding.List `json:"findings"`

	// Release is nil for an uninstall.
	Release *release.Release `json:"-"`
	Content record.Content   `json:"-"`
	// Record is the record as the plan found it.
	Record *record.Record `json:"-"`
	// Records means that the run changes the record. Repairing drift does not.
	Records bool `json:"-"`
	// Inventory is what the install has once the run is complete.
	Inventory []record.Entry `json:"-"`
	// Found is the objects that carry the install's mark and that its record lacks.
	Found   []record.Entry                             `json:"-"`
	Steps   []Step                                     `json:"-"`
	Live    map[release.Ref]*unstructured.Unstructured `json:"-"`
	Options Options                                    `json:"-"`
	// Certificates is those that the install has once the run is complete.
	Certificates []certs.Issued `json:"-"`
	// Doomed is the objects that the run deletes, with what they own.
	Doomed []types.UID `json:"-"`
	// Disowning is set for an uninstall that leaves the objects running.
	Disowning *Disowning `json:"-"`

	claims     map[release.Ref]*Claim
	departures map[release.Ref]*Departure
	// converts is the CRDs whose objects are changed by rules.
	converts []string
}

// Writes reports whether applying the plan would change anything.
func (p *Plan) Writes() bool { return p.Records || len(p.Changes) > 0 }

// Outcome returns a stored object as the run leaves it, or nil if the run deletes it. A CRD's change is judged
// by that, so that a source can rename a field in the CRD and in its own objects at once.
func (p *Plan) Outcome(stored *unstructured.Unstructured) *unstructured.Unstructured {
	ref := release.RefOf(stored)
	if departure := p.departures[ref]; departure != nil && departure.Against(stored).Action == Delete {
		return nil
	}
	if claim := p.claims[ref]; claim != nil && claim.Manifest.GetAPIVersion() == stored.GetAPIVersion() {
		if w := claim.Against(stored); w.After != nil && w.Findings.Err() == nil {
			return w.After.DeepCopy()
		}
	}
	return stored
}

// Privileged reports whether an object is written or removed under the engine's own identity.
func (p *Plan) Privileged(ref release.Ref) bool {
	for _, inventory := range [][]record.Entry{p.Inventory, p.Record.Inventory} {
		if i, found := slices.BinarySearchFunc(inventory, ref, func(e record.Entry, ref release.Ref) int { return e.Compare(ref) }); found {
			return inventory[i].Privileged
		}
	}
	return false
}

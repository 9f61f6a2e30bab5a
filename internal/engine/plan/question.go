package plan

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// State is what a cluster stores for one install.
type State struct {
	Now     time.Time
	Cluster *release.Cluster
	Record  *record.Record
	// Found is the install's objects as their marks tell, if its record is lost.
	Found []record.Entry
	// Live has the objects that exist. Nil stands for one that was read and does not.
	Live map[release.Ref]*unstructured.Unstructured
	// Others is all other installs, for an uninstall.
	Others []*record.Record
	Known
}

// Questions is what a Draft needs the cluster to be asked. Asking writes nothing.
type Questions struct {
	DryRuns []DryRun
	CRDs    []CRDChange
	Leaving []LeavingCRD
	// Outcome is the plan's, for judging those CRDs.
	Outcome func(stored *unstructured.Unstructured) *unstructured.Unstructured
	// Views is the objects that may have values in another API version than the one in which they are written.
	Views []View
	// Scopes is where to look for what the writes take along, by namespace.
	Scopes  map[string]effect.Scope
	Remade  []Remade
	Orphans []Orphans
	// Dependents is nil if there is nothing to ask.
	Dependents *Dependents
}

// DryRun asks what the server would make of an apply.
type DryRun struct {
	Place
	Manifest *unstructured.Unstructured
	Manager  string
	// Live is nil for a new object. After and Patch are the Write's.
	Live, After *unstructured.Unstructured
	Patch       bool
	// Fresh returns the object as it would be created again.
	Fresh func() *unstructured.Unstructured
	// Siblings returns the values of After, or of Fresh, that may be why some fields are refused.
	Siblings func(object *unstructured.Unstructured, refused []string, reach int) []fields.Sibling
	// Privileged means that it is not asked as the install's account.
	Privileged bool
	// Homeless means that its namespace does not exist yet, so it can only be validated in another.
	Homeless bool
}

// View asks which values of an object only other API versions have.
type View struct {
	Place
	Owners fields.Owners
}

// Hidden is the answer to a View.
type Hidden struct {
	Fields []string
	// Version is one that has them.
	Version string
}

// Place returns where an object can be read, or its marks changed, with no value lost.
func (h Hidden) Place(place Place) Place {
	place.Resource.Version = cmp.Or(h.Version, place.Resource.Version)
	return place
}

// CRDChange asks what a new definition would do to the stored objects.
type CRDChange struct {
	Live, Next *versions.CRD
	// Rules is set if some apply to the change.
	Rules *convert.Stored
}

// LeavingCRD asks about the objects of a CRD that the install lets go of.
type LeavingCRD struct {
	*versions.CRD
	// Detaching means that the CRD stays and its conversion webhook does not.
	Detaching bool
}

// Answers is the replies to Questions, by object.
type Answers struct {
	Verdicts   map[release.Ref]Verdict
	CRDs       map[string]CRDFacts
	Hidden     map[release.Ref]Hidden
	Graphs     map[string]effect.Graph
	Claims     map[release.Ref][]ClaimFacts
	Orphans    map[Orphans][]metav1.PartialObjectMetadata
	Dependents DependentFacts
}

// Verdict is the outcome of a DryRun. With every field empty, nothing was learnt.
type Verdict struct {
	Result *unstructured.Unstructured
	// Refusal is the server's reason for saying no.
	Refusal string
	// Immutable means that the refused manifest would be accepted as a new object.
	Immutable bool
	// Successor is what the server would then make of a StatefulSet, if it has said.
	Successor *unstructured.Unstructured
	// Cleared is the least that had to be taken out of the object for the server to accept it.
	Cleared []fields.Sibling
	// Exclusive means that the server forbids those beside what the manifest sets, whatever their values.
	Exclusive bool
	// Silence is why there was no answer.
	Silence  string
	Warnings []string
}

// CRDFacts is what is known of one CRD's objects.
type CRDFacts struct {
	// Objects is how many there are, or -1 if they could not or need not be counted.
	Objects int
	// Findings is the verdict on the change as it is written.
	Findings finding.List
	// Converts means that the live webhook has been seen to convert the objects.
	Converts bool
	// Migration is what stands in the way of rewriting them, or of dropping a version.
	Migration finding.List
	// Detachable means that a leaving CRD can be freed from its webhook.
	Detachable bool
	// Relabelled is the verdict on migrating with no webhook, where that is in question.
	Relabelled finding.List
	// Preview is what the rules make of them, if any apply.
	Preview migrate.Preview
}

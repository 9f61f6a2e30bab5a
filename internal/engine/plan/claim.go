package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// createOnly is a resourceVersion that no object has. An apply that carries it
// creates the object, and conflicts if someone else has done so first.
const createOnly = "1"

// Claimant is the install on whose behalf objects are claimed.
type Claimant struct {
	release.Info
	Known
	FieldManager string
	Options      Options
	// Revised means that the run brings a Release that is not yet in place.
	Revised bool
	// inherited is the manifests of the installer that it takes over from.
	inherited Manifests
	// had is the objects of its inventory before the run, and deployed means that it had made them all.
	had      []release.Ref
	deployed bool
	// former is the objects that drove earlier revisions, and may still be named as owners.
	former []release.Ref
	// generated is the values that the Release generates. hadCharts means that an earlier revision may have generated some.
	generated []release.GeneratedValue
	hadCharts bool
}

// Claim is the step that makes one object match its manifest. Every write is
// conditional, so the decision is made again if the object has changed since the plan.
type Claim struct {
	Place
	release.Object
	By     *Claimant
	Policy fields.Policy
	// Deferring means that the live content is kept, whatever the manifest says.
	Deferring bool
	// RetriesRefusal means that the object's CRD is changing, so a refusal may not last.
	RetriesRefusal bool
	// Former is the object as it was before it was deleted to be made again.
	Former *unstructured.Unstructured
	// given is the manifest as the source has it, which a migration's steps vary.
	given *unstructured.Unstructured
	hash  string
	// cleared is the values that the server refuses beside the manifest, and lost those of them that are data.
	cleared []fields.Sibling
	lost    []string
	// replaced means that this run deletes the object first.
	replaced bool
	// replicas, if set, is how many a workload starts with whose manifest says nothing, since that many of its pods run already.
	replicas int64
	// scales is set for an autoscaler.
	scales *scaling
	// format is that of the source which the object comes from.
	format release.Format
	// issued means that the object is a certificate of davit's own.
	issued bool
	// crd is the owner that CollectedWith names, once it exists.
	crd *metav1.OwnerReference
}

// Write is the decision about one object. With no Action there is nothing to do.
type Write struct {
	Action   Action
	Note     string
	Findings finding.List
	// Lack, if it has anything, makes the decision a guess.
	Lack Lack
	// Mark, if set, is all that changes, but for the owners that Relabel takes off.
	Mark   *release.Mark
	strays []metav1.OwnerReference
	// fromHelm has Relabel take off the annotations of a Helm release that is being adopted.
	fromHelm bool

	// Manifest is what is applied.
	Manifest *unstructured.Unstructured
	// After is what an object that exists becomes. With Patch set, the apply alone would give
	// something else, so a patch makes the whole change first.
	After *unstructured.Unstructured
	Patch bool
	// Carried, if set, creates the object first, with what others had set on its former self.
	Carried *unstructured.Unstructured
	// Copy, if set, is created first, and saves the values of others that are overwritten.
	Copy *unstructured.Unstructured
	// Removed is the fields that have left the manifest, and Lost the values of others that go.
	Removed, Lost []string
	// Drift is the fields that were edited, if the manifest itself is the one last applied.
	Drift []string
}

func newClaim(by *Claimant, place Place, object release.Object) *Claim {
	return (&Claim{Place: place, Object: object, By: by, given: object.Manifest}).with(object.Manifest)
}

// with returns the same claim for other content.
func (c *Claim) with(manifest *unstructured.Unstructured) *Claim {
	other := *c
	other.Manifest, other.hash = manifest, hashOf(manifest)
	return &other
}

func hashOf(manifest *unstructured.Unstructured) string {
	// A manifest is decoded JSON, which always encodes.
	data, _ := json.Marshal(manifest.Object)
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// Against decides what to write, given the live object or nil.
func (c *Claim) Against(live *unstructured.Unstructured) Write {
	mark := release.Mark{Package: c.By.Package, Owners: []release.ID{c.By.ID}, Hash: c.hash}
	if c.expired(live) {
		return Write{}
	}
	if live == nil {
		return c.create(mark)
	}
	was := release.MarkOf(live)
	t := c.takeOwnership(live, was)
	w := t.Write
	if mark.Owners = append(mark.Owners, t.sharers...); len(t.sharers) > 0 {
		mark.Package = cmp.Or(was.Package, mark.Package)
	}
	if c.By.AsFound && c.By.Options.RollbackTo == 0 {
		if w.Drift = fields.Departures(c.Manifest, live); len(w.Drift) == 0 || w.Action != "" {
			mark.Hash, w.Drift = was.Hash, nil
			return marking(w, mark)
		}
	}
	w.strays = c.strayOwners(live, mark)
	if was.Hash != c.hash && (t.defers || c.Deferring) {
		mark.Hash = was.Hash
		return marking(w, mark)
	}

	owners := c.Owners(live)
	w.Lack.Priors = w.Lack.Priors || c.lacksPriors(live, owners)
	w.Lack.History = c.By.History == nil && !w.Lack.Priors && c.mayBeUndone(live, owners)
	if dropped := c.dropped(live); len(fields.KeysIn(dropped)) > 0 {
		// What the install itself had set has filled no placeholder.
		owners.Priors = append(slices.Clip(owners.Priors), dropped)
	}
	yielded := owners.Yield(c.Manifest, c.policy())
	if c.lacksAutoscalers(live, owners) {
		w.Lack.Autoscalers = []string{c.Namespace}
	}
	for _, left := range yielded.Left {
		w.Findings = append(w.Findings, FieldLeftAlone.On(c.String(), "%s keeps the value that %s has set", left.Field, left.Manager))
	}
	if was.Hash == c.hash && live.GetAnnotations()[fields.StoppedAnnotation] == "" && c.hasItsOwner(live, mark) && !t.takesOver {
		if w.Drift = owners.Drift(yielded.Manifest); len(w.Drift) == 0 || c.By.Options.Undoes != nil {
			// The rollback of a failed run repairs no drift, which nobody has asked it to.
			w.Drift = nil
			return marking(w, mark)
		}
		w.Note = joinNotes(w.Note, "puts back "+prose.Some(w.Drift, 3))
	}
	w.Action = cmp.Or(w.Action, Update)
	w.Manifest = c.stamped(yielded.Manifest, live, mark, live.GetResourceVersion())
	c.saveDisplaced(&w, live, yielded.Displaced)
	return c.merged(w, live, owners, mark)
}

// merged finishes a decision with what the object becomes.
func (c *Claim) merged(w Write, live *unstructured.Unstructured, owners fields.Owners, mark release.Mark) Write {
	owners.Priors = append(slices.Clip(owners.Priors), c.spentMarks(live, w.strays), c.dropped(live))
	merged := owners.Merge(c.stamped(c.Manifest, live, mark, ""), c.policy())
	for _, field := range merged.Kept {
		w.Findings = append(w.Findings, FieldLeftAlone.On(c.String(), "%s has left the source and stays, because someone has changed its value", field))
	}
	if w.Action == Adopt && !c.IsNamespace() {
		stale := slices.DeleteFunc(owners.Unsourced(c.Manifest), func(path string) bool {
			return slices.ContainsFunc(c.cleared, func(cleared fields.Sibling) bool { return strings.HasPrefix(path, cleared.Path) })
		})
		if len(stale) > 0 {
			w.Findings = append(w.Findings, FieldLeftAlone.On(c.String(), "keeps %s, which the source lacks", prose.Some(stale, 5)).As(finding.Warning).
				WithFix("Add what you want to the source, and remove the rest with kubectl edit."))
		}
	}
	if len(merged.Along) > 0 {
		w.Note = joinNotes(w.Note, "removes "+prose.Some(merged.Along, 3)+", with any values that others have set there")
	}
	w.After, w.Patch = fields.Without(merged.Object, c.cleared), merged.NeedsPatch || len(c.cleared) > 0
	c.restore(&w, owners)
	// An apply fails on a stored value that no longer has the type which the CRD gives it.
	w.Patch = w.Patch || c.RetriesRefusal && merged.Retyped
	w.Removed, w.Lost = slices.DeleteFunc(merged.Removed, release.IsMarkField), slices.Concat(c.lost, aggregatedAway(live, w.After, owners))
	// A run that is killed between the patch and the apply must not find the object finished.
	mark.Hash = ""
	mark.Stamp(w.After)
	w.After.SetManagedFields(owners.Released())
	return w
}

// expired is true of a Job that has run and been cleaned up, as it asks to be. Only a new revision runs it again.
func (c *Claim) expired(live *unstructured.Unstructured) bool {
	return live == nil && c.Former == nil && !c.By.Revised && c.By.deployed && c.Group == "batch" && valueAt(c.Manifest, "spec", "ttlSecondsAfterFinished") != nil && !c.replaced
}

// create makes an object, with what others had set on it if it is being made again.
func (c *Claim) create(mark release.Mark) Write {
	if c.Former == nil {
		t := c.lostSharers()
		mark.Owners = append(mark.Owners, t.sharers...)
		return Write{Action: Create, Manifest: c.stamped(c.asNew(), nil, mark, createOnly), Lack: t.Lack}
	}
	owners := c.Owners(c.Former)
	mark.Owners = append(mark.Owners, c.sharers(c.Former)...)
	yielded := owners.Yield(c.Manifest, c.policy())
	w := Write{Action: Create, Manifest: c.stamped(yielded.Manifest, c.Former, mark, createOnly), Lack: Lack{Priors: c.lacksPriors(c.Former, owners)}}
	c.saveDisplaced(&w, c.Former, yielded.Displaced)
	owners.Priors = append(slices.Clip(owners.Priors), c.spentMarks(c.Former, c.strayOwners(c.Former, mark)), c.dropped(c.Former))
	w.Carried = fields.Without(owners.Carry(c.stamped(c.Manifest, c.Former, mark, ""), c.policy()), c.cleared)
	rollForService(c.Former, w.Carried)
	if c.IsStatefulSet() && hasTemplateOf(c.Former, c.Manifest) && !slices.ContainsFunc(owners.Merge(c.Manifest, c.policy()).Removed, isPullPolicy) {
		keepPullPolicies(c.Former, w.Carried)
	}
	if c.Group == "apps" && valueAt(c.Manifest, "spec", "paused") == nil {
		// Someone paused a rollout that is now gone. A Deployment that is created paused starts no pod.
		unstructured.RemoveNestedField(w.Carried.Object, "spec", "paused")
	}
	mark.Hash = ""
	mark.Stamp(w.Carried)
	w.Carried.SetResourceVersion(createOnly)
	return w
}

// asNew returns the manifest for an object that does not exist.
func (c *Claim) asNew() *unstructured.Unstructured {
	if c.replicas == 0 && !c.IsCore("PersistentVolume") {
		return c.Manifest
	}
	manifest := c.Manifest.DeepCopy()
	fields.FollowClaim(manifest, nil)
	if c.replicas > 0 {
		_ = unstructured.SetNestedField(manifest.Object, c.replicas, "spec", "replicas")
	}
	return manifest
}

// Succeeding returns the claim to an object that takes the place of one that was deleted, which may be nil.
func (c *Claim) Succeeding(former *unstructured.Unstructured) *Claim {
	successor := *c
	successor.Former = former
	return &successor
}

// Owners returns the managers of a live object, as the install sees them.
func (c *Claim) Owners(live *unstructured.Unstructured) fields.Owners {
	mark := release.MarkOf(live)
	owned, history := mark.OwnedBy(c.By.ID), fields.History{}
	if !owned || mark.Hash == "" {
		// An object that was marked as found has no hash until it is first applied.
		history.Predecessors = c.format.Predecessors()
	}
	switch shared := len(mark.Others(c.By.ID)) > 0; {
	case c.IsNamespace() && (!owned || shared && mark.Hash != c.hash):
		return fields.OwnersOf(live, c.By.FieldManager, c.namespaceHistory(mark))
	case mark.Hash == c.hash:
		history.Priors = []*unstructured.Unstructured{c.Manifest}
	case owned || c.lostItsMark(mark) || c.isHelmsHook(live):
		history.Priors = inForce(c.By.Priors[c.Ref], mark)
	case mark.LeftBy != "" || shared && mark.Package != c.By.Package:
		// The install that wrote these values has no record left to give them again.
		history.Foreign = c.IsCore("Secret") || c.IsCore("ConfigMap") || c.IsDataKind() && !c.IsCRD()
	}
	history.Priors = slices.Concat(history.Priors, c.undoneTo(live, history.Priors), c.By.inherited[c.Ref])
	return fields.OwnersOf(live, c.By.FieldManager, history)
}

// inForce picks the manifest that was last applied. After a run that was cut short it may be any.
func inForce(priors []*unstructured.Unstructured, mark release.Mark) []*unstructured.Unstructured {
	if len(priors) > 1 {
		if i := slices.IndexFunc(priors, func(prior *unstructured.Unstructured) bool { return hashOf(prior) == mark.Hash }); i >= 0 {
			return priors[i : i+1]
		}
	}
	return priors
}

func (c *Claim) lacksPriors(live *unstructured.Unstructured, owners fields.Owners) bool {
	mark := release.MarkOf(live)
	return c.By.Priors == nil && (mark.OwnedBy(c.By.ID) || c.lostItsMark(mark) || c.isHelmsHook(live)) && mark.Hash != c.hash && (!owners.Exclusive() || c.Policy.KeepsEdits)
}

// spentMarks returns a manifest of the bookkeeping that a write removes, whoever manages it now.
func (c *Claim) spentMarks(live *unstructured.Unstructured, strays []metav1.OwnerReference) *unstructured.Unstructured {
	spent := &unstructured.Unstructured{Object: map[string]any{}}
	if c.respectsOtherTools() && c.Owners(live).ClaimedBy() != "" {
		spent = fields.ToolMarks(live)
	}
	if stopped := live.GetAnnotations()[fields.StoppedAnnotation]; stopped != "" {
		_ = unstructured.SetNestedField(spent.Object, stopped, "metadata", "annotations", fields.StoppedAnnotation)
	}
	if c.Group == "autoscaling" {
		annotations, spec := c.Owners(live).Converted()
		spent.Object["spec"] = spec
		for key, value := range annotations {
			_ = unstructured.SetNestedField(spent.Object, value, "metadata", "annotations", key)
		}
	}
	release.MarkOf(live).Stamp(spent)
	spent.SetOwnerReferences(strays)
	return spent
}

// marking finishes a decision that leaves the content alone.
func marking(w Write, mark release.Mark) Write {
	if len(w.strays) > 0 {
		w.Action = cmp.Or(w.Action, Update)
	}
	if w.Action != "" {
		w.Mark = &mark
	}
	return w
}

// Relabel makes the edit that a Write with a Mark stands for.
func (w Write) Relabel(object metav1.Object) {
	w.Mark.Stamp(object)
	if w.fromHelm {
		annotations := object.GetAnnotations()
		for key := range release.HelmAnnotations(release.ID{}) {
			delete(annotations, key)
		}
		object.SetAnnotations(annotations)
	}
	if len(w.strays) > 0 {
		object.SetOwnerReferences(slices.DeleteFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return slices.ContainsFunc(w.strays, func(stray metav1.OwnerReference) bool { return stray.UID == owner.UID })
		}))
	}
}

func (c *Claim) stamped(manifest, live *unstructured.Unstructured, mark release.Mark, resourceVersion string) *unstructured.Unstructured {
	manifest = withOwnMetadata(manifest)
	mark.Stamp(manifest)
	if owner := c.owner(live, mark); owner != nil {
		manifest.SetOwnerReferences(append(manifest.GetOwnerReferences(), *owner))
	}
	manifest.SetResourceVersion(resourceVersion)
	return manifest
}

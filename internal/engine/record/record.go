// Package record keeps what each install has and had: an inventory and the last
// revisions, in Secrets that only administrators can write.
package record

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

const (
	// formatVersion is raised, with a migration, when older releases could misread a record.
	// Format 2 has generated values by their places. A record that has never had any is written as format 1.
	formatVersion = 2
	keptRevisions = 10
)

// Operation is what a run set out to do.
type Operation string

// The operations.
const (
	Install   Operation = "install"
	Upgrade   Operation = "upgrade"
	Rollback  Operation = "rollback"
	Uninstall Operation = "uninstall"
	// Test makes no revision.
	Test Operation = "test"
)

// Status is how far a revision got.
type Status string

// The statuses. Pending and Uninstalling outlive a run only if it was stopped.
const (
	Pending      Status = "pending"
	Deployed     Status = "deployed"
	Failed       Status = "failed"
	Superseded   Status = "superseded"
	Uninstalling Status = "uninstalling"
)

// Record is the head of an install's record. The zero value with an Install is
// the record of something not yet installed.
type Record struct {
	Format  int        `json:"format"`
	Install release.ID `json:"install"`
	// Revisions is oldest first.
	Revisions []Revision `json:"revisions"`
	// Inventory is every object that may carry the install's mark.
	Inventory []Entry `json:"inventory"`
	// HooksDone is the hook events that the unfinished run has completed.
	HooksDone []string `json:"hooksDone,omitempty"`
	// Replaced is the objects that an unfinished run has deleted in order to create them again, with what others had set on them.
	Replaced []*unstructured.Unstructured `json:"replaced,omitempty"`
	// Adopted is the objects that were in use before a run that has not finished took them over.
	Adopted []release.Ref `json:"adopted,omitempty"`
	// Run is the name under which the last run to write the record took its lock.
	Run string `json:"run,omitempty"`

	// Stamp is the resourceVersion that the head was read at, or empty.
	Stamp string `json:"-"`
}

// Revision is one Release that was, or is being, installed.
type Revision struct {
	Number    int          `json:"number"`
	Operation Operation    `json:"operation"`
	Status    Status       `json:"status"`
	Time      time.Time    `json:"time"`
	Info      release.Info `json:"info"`
	// Message is why it failed, or what it was rolled back to.
	Message string `json:"message,omitempty"`
	// Digest identifies the Release.
	Digest string `json:"digest"`
	Body   Body   `json:"body"`
	// TestsRecorded is false for a Release from a davit that left a chart's tests out.
	TestsRecorded bool `json:"testsRecorded,omitempty"`
}

// Body locates the chunks of a revision's compressed Release.
type Body struct {
	Key    string `json:"key"`
	Chunks int    `json:"chunks"`
}

// Entry is one object of an inventory.
type Entry struct {
	release.Ref
	Component string `json:"component,omitempty"`
	Keep      bool   `json:"keep,omitempty"`
	Hook      bool   `json:"hook,omitempty"`
	// Privileged means that no account writes or removes it.
	Privileged bool `json:"privileged,omitempty"`
}

// Latest returns the newest revision, whatever became of it, or nil.
func (r *Record) Latest() *Revision {
	if len(r.Revisions) == 0 {
		return nil
	}
	return &r.Revisions[len(r.Revisions)-1]
}

// Revision returns the revision with that number, or nil.
func (r *Record) Revision(number int) *Revision {
	return r.newest(func(rev Revision) bool { return rev.Number == number })
}

// Working returns the newest revision that was completed, or nil.
func (r *Record) Working() *Revision {
	return r.newest(Revision.completed)
}

// Previous returns the revision that a rollback goes to by default: the newest
// completed one before the latest, or nil.
func (r *Record) Previous() *Revision {
	return r.newest(func(rev Revision) bool { return rev.completed() && rev.Number != r.Latest().Number })
}

func (rev Revision) completed() bool { return rev.Status == Deployed || rev.Status == Superseded }

func (r *Record) newest(matches func(Revision) bool) *Revision {
	for i, rev := range slices.Backward(r.Revisions) {
		if matches(rev) {
			return &r.Revisions[i]
		}
	}
	return nil
}

// InForce returns the revisions whose manifests an object may have: the last that worked, and all since.
func (r *Record) InForce() []Revision {
	working := r.Working()
	return slices.DeleteFunc(slices.Clone(r.Revisions), func(rev Revision) bool { return working != nil && rev.Number < working.Number })
}

// Former returns an object as it was before it was deleted to be created again, or nil.
func (r *Record) Former(ref release.Ref) *unstructured.Unstructured {
	for _, object := range slices.Backward(r.Replaced) {
		if release.RefOf(object) == ref {
			return object
		}
	}
	return nil
}

// Fit raises the record's format to what a Release needs.
func (r *Record) Fit(rel *release.Release) {
	if len(rel.GeneratedValues) > 0 {
		r.Format = formatVersion
	}
}

// Clone returns a copy that can be edited.
func (r *Record) Clone() *Record {
	clone := *r
	clone.Revisions = slices.Clone(r.Revisions)
	clone.Inventory = slices.Clone(r.Inventory)
	clone.HooksDone = slices.Clone(r.HooksDone)
	clone.Adopted = slices.Clone(r.Adopted)
	clone.Replaced = slices.Clone(r.Replaced)
	return &clone
}

// Begin notes the intent to make rev so. A revision with the latest's number
// resumes it; the objects that it may write join the inventory.
func (r *Record) Begin(rev Revision, objects []Entry) {
	latest := r.Latest()
	if latest != nil && latest.Number == rev.Number {
		latest.Status, latest.Message = rev.Status, rev.Message
	} else {
		if latest != nil && !latest.completed() && latest.Status != Failed {
			latest.Status, latest.Message = Failed, "interrupted"
		}
		r.Revisions, r.HooksDone = append(r.Revisions, rev), nil
		r.trim()
	}
	r.Inventory = Merge(r.Inventory, objects)
}

// trim drops the oldest revisions, but never the last one that worked.
func (r *Record) trim() {
	for len(r.Revisions) > keptRevisions {
		oldest := 0
		if r.Working() == &r.Revisions[0] {
			oldest = 1
		}
		r.Revisions = slices.Delete(r.Revisions, oldest, oldest+1)
	}
}

// Complete notes that the latest revision is in place, with just these objects.
func (r *Record) Complete(objects []Entry) {
	for i := range r.Revisions {
		if r.Revisions[i].Status == Deployed {
			r.Revisions[i].Status = Superseded
		}
	}
	r.Latest().Status = Deployed
	r.Inventory, r.HooksDone, r.Replaced, r.Adopted = objects, nil, nil, nil
}

// Merge returns the entries of both lists in order, the newer winning.
func Merge(older, newer []Entry) []Entry {
	merged := slices.Concat(newer, older)
	slices.SortStableFunc(merged, func(a, b Entry) int { return a.Compare(b.Ref) })
	return slices.CompactFunc(merged, func(a, b Entry) bool { return a.Ref == b.Ref })
}

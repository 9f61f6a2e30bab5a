package plan

import (
	"reflect"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

// AsRecorded returns a Release as the latest revision has it, if they differ only in how their objects came about.
// A chart that generated a password the first time looks it up the second, and that is no new revision.
func AsRecorded(rel *release.Release, latest *record.Revision) *release.Release {
	last := rel.Repeats
	if last == nil || latest == nil {
		return rel
	}
	same := *rel
	same.Generated, same.GeneratedValues, same.Fingerprint, same.Notes = last.Generated, last.GeneratedValues, last.Fingerprint, last.Notes
	if reflect.DeepEqual([]any{same.Generated, same.GeneratedValues, same.Fingerprint, same.Notes}, []any{rel.Generated, rel.GeneratedValues, rel.Fingerprint, rel.Notes}) {
		return rel
	}
	if content, err := record.ContentOf(&same); err != nil || content.Digest != latest.Digest {
		return rel
	}
	return &same
}

package finding

import (
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/remedy"
)

var (
	// BackupRequired is raised by List.Waive.
	BackupRequired = Define(Definition{
		Code: "BackupRequired", Severity: Blocking, Unwaivable: true,
		Meaning: "A finding that loses data was waived without a backup file.",
	})
	// WaiverUnused is raised by Waivers.Unused.
	WaiverUnused = Define(Definition{
		Code: "WaiverUnused", Severity: Warning,
		Meaning: "A waiver matched no finding, or only findings that cannot be waived.",
	})
)

// Waiver allows the blocking findings of one code, on one object or on all.
type Waiver struct {
	Code   Code   `json:"code"`
	Object string `json:"object,omitempty"`
}

// ParseWaiver reads CODE[:OBJECT].
func ParseWaiver(text string) (Waiver, error) {
	code, object, _ := strings.Cut(text, ":")
	for known := range definitions {
		if strings.EqualFold(code, string(known)) {
			return Waiver{Code: known, Object: object}, nil
		}
	}
	return Waiver{}, fmt.Errorf("%q is not a finding code; copy the code from the finding that you want to allow", code)
}

func (w Waiver) String() string {
	if w.Object == "" {
		return string(w.Code)
	}
	return string(w.Code) + ":" + w.Object
}

// Allow returns the setting that waives the code for one object, or for all if that is empty.
func (c Code) Allow(object string) remedy.Setting {
	return remedy.Allow.Is(Waiver{Code: c, Object: object}.String())
}

// covers accepts the object in full or without its leading parts, so that
// NAME and NAMESPACE/NAME both match KIND/NAMESPACE/NAME.
func (w Waiver) covers(f Finding) bool {
	if w.Code != f.Code || definitions[f.Code].Unwaivable {
		return false
	}
	return w.Object == "" || strings.HasSuffix("/"+strings.ToLower(f.Object), "/"+strings.ToLower(w.Object))
}

// Waivers is everything that a user has allowed for one run.
type Waivers []Waiver

// Cover reports whether any waiver allows f.
func (ws Waivers) Cover(f Finding) bool {
	return slices.ContainsFunc(ws, func(w Waiver) bool { return w.covers(f) })
}

// Unused returns a warning for each waiver that allows nothing in l.
func (ws Waivers) Unused(l List) List {
	var unused List
	for _, w := range ws {
		switch {
		case slices.ContainsFunc(l, w.covers):
		case definitions[w.Code].Unwaivable && l.Has(w.Code):
			unused = append(unused, WaiverUnused.On("", "the waiver %s has no effect: this finding cannot be waived", w))
		default:
			unused = append(unused, WaiverUnused.On("", "the waiver %s matches no finding", w).
				WithFix("Leave it out, or check the object's name."))
		}
	}
	return unused
}

// Waive returns l with the allowed findings marked. One that loses data stays
// blocking unless a backup will be written.
func (l List) Waive(waivers Waivers, backup bool) List {
	waived := slices.Clone(l)
	for i, f := range l {
		switch {
		case !f.Blocks() || !waivers.Cover(f):
		case f.LosesData && !backup:
			waived = append(waived, BackupRequired.On(f.Object, "waiving %s loses stored data", f.Code).
				WithFix("Add %s.", remedy.Backup.Is("FILE")))
		default:
			waived[i].Waived = true
		}
	}
	return waived
}

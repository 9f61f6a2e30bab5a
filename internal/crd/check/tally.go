package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/remedy"
)

const (
	// maxHarms bounds the memory and the output of one CRD's check. Further
	// harms are counted together under their code.
	maxHarms = 100
	maxNames = 3
)

// harm is one way in which a change hurts objects.
type harm struct {
	code finding.Code
	// from is the version that the object was read in; to drops or rejects the value.
	// With no to, every served version drops it.
	from, to, path, rule string
	// stuck means that not even an unchanged object can be written.
	stuck bool
	// preferred means that kubectl and the garbage collector write through the version to.
	preferred bool
}

// victims counts the objects of one harm and names the first few.
type victims struct {
	count int
	names []string
}

func (v *victims) add(name string) {
	v.count++
	// Keeping the smallest names makes the result independent of arrival order.
	at, _ := slices.BinarySearch(v.names, name)
	v.names = slices.Insert(v.names, at, name)
	v.names = v.names[:min(len(v.names), maxNames)]
}

func (v *victims) describe(kind string) string {
	if v.count == 1 {
		return kind + " " + v.names[0]
	}
	return fmt.Sprintf("%d %s objects (%s)", v.count, kind, prose.SomeOf(v.names, v.count))
}

type tally struct {
	mu      sync.Mutex
	objects int
	harms   map[harm]*victims
}

// add counts an object once for each of its harms.
func (t *tally) add(name string, harms []harm) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.objects++
	counted := map[harm]bool{}
	for _, h := range harms {
		if t.harms[h] == nil && len(t.harms) >= maxHarms {
			h = harm{code: h.code, preferred: h.preferred}
		}
		if t.harms[h] == nil {
			t.harms[h] = &victims{}
		}
		if !counted[h] {
			counted[h] = true
			t.harms[h].add(name)
		}
	}
}

// counted leaves out the rule too, since its message may quote a value.
func (h harm) counted(kind string, count int) string {
	if h.code != ObjectInvalid {
		return fmt.Sprintf("%s objects that would lose %s: %d", kind, cmp.Or(h.path, "further fields"), count)
	}
	return fmt.Sprintf("%s objects that would be invalid at %s: %d", kind, cmp.Or(h.path, "further fields"), count)
}

func (h harm) finding(object, crd, who string) finding.Finding {
	if h.from != h.to {
		who += ", read as " + h.from + ","
	}
	if h.code != ObjectInvalid {
		return h.loss(object, crd, who)
	}
	outlook := "ratcheting keeps it writable while that part is unchanged, but it could not be created again"
	if h.stuck {
		outlook = "ratcheting does not forgive it, so every write would fail"
	}
	fix := "Correct the value first."
	if strings.HasPrefix(h.rule, "must be of type") {
		outlook, fix = outlook+", and server-side applies of it may fail", "First apply a CRD that takes both types, and then correct the value."
	}
	cause := fmt.Sprintf("%s would be invalid in version %s at %s: %s; %s", who, h.to, h.path, h.rule, outlook)
	if h.path == "" {
		cause = who + " would break further rules"
	}
	return ObjectInvalid.On(object, "%s", cause).
		WithFix("%s", fix).Or("Or go ahead with %s.", h.code.Allow(crd))
}

func (h harm) loss(object, crd, who string) finding.Finding {
	cause := fmt.Sprintf("%s would lose %s, which version %s does not keep", who, h.path, h.to)
	switch {
	case h.path == "":
		cause = who + " would lose further fields"
	case h.to == "":
		cause = fmt.Sprintf("%s would lose %s, which no version that stays served keeps", who, h.path)
	}
	if h.code == ValueDropped {
		return ValueDropped.On(object, "%s", cause).WithFix("Move or clear the value first.").Or("Or accept the loss with %s %s.", h.code.Allow(crd), remedy.Backup.Is("FILE"))
	}
	// The change itself loses nothing, so its waiver needs no backup.
	f := FieldNotCarried.On(object, "%s, at the next write through that version", cause).WithFix("Move or clear the value first, or do not serve that version.")
	if !h.preferred {
		return f.As(finding.Warning)
	}
	f.Cause += ", which is the one that kubectl uses"
	return f.As(finding.Blocking).Or("Or go ahead with %s, and name version %s in every write until the objects are converted.", h.code.Allow(crd), h.from)
}

package check

import (
	"slices"

	"github.com/davit-k8s/davit/internal/crd/versions"
)

// trial is one passage that stored objects must survive: from a version of the
// live CRD to a version of the next, with no webhook between.
type trial struct {
	from, to string
	// read is the served version that stands for from. It is empty if none does.
	read string
	// unserves means that clients lose from, and a value is safe if any version
	// that they keep shows it. to is then one of those, or empty if there is none.
	unserves bool
	// exposes means that objects do not move to the version to, and a client that writes through it erases what it lacks.
	exposes bool
}

// trialsOf returns the passages that a change makes different.
func trialsOf(live, next *versions.CRD) []trial {
	var trials []trial
	add := func(from, to string) {
		t := trial{from: from, to: to, read: from}
		if !versions.Serves(live, from) {
			// Through a webhook, another version says nothing about this one's fields.
			if t.read = versions.Readable(live); versions.HasWebhook(live) {
				t.read = ""
			}
		}
		if (!SameSchema(live, from, next, to) || gainsScale(live, from, next, to)) && !slices.Contains(trials, t) {
			trials = append(trials, t)
		}
	}

	route, target := versions.RouteOf(live, next), versions.Storage(next)
	if versions.ConvertingFrom(live) != "" {
		// Its versions all have one schema for now, and its objects are in the form of next's storage version.
		add(versions.Storage(live), target)
		return append(trials, exposures(live, next, trials)...)
	}
	// A version's schema prunes what is stored in it, and what is written through it.
	for _, name := range versions.Names(live) {
		stillServed := versions.Serves(live, name) && versions.Serves(next, name)
		stillStored := versions.Find(next, name) != nil && slices.Contains(versions.Stored(live), name)
		if stillServed || stillStored || (name == target && route == versions.ByLiveWebhook) {
			add(name, name)
		}
	}
	if route == versions.ByRelabel {
		for _, name := range relabelled(live, next) {
			add(name, target)
		}
	}
	// With storage not served, objects are only ever seen through another version.
	if shown := versions.Readable(next); shown != target && shown != "" && !versions.HasWebhook(next) && (!versions.Serves(live, shown) || versions.HasWebhook(live)) {
		add(versions.Storage(live), shown)
	}
	return slices.Concat(trials, unservings(live, next, trials), exposures(live, next, trials))
}

// exposures returns a trial for each version with another schema, which may lack a stored value, and through which clients newly write with no webhook to carry it.
func exposures(live, next *versions.CRD, others []trial) []trial {
	read, target := versions.Readable(live), versions.Storage(next)
	if versions.HasWebhook(live) && versions.Serves(live, target) {
		read = target
	}
	if read == "" || versions.HasWebhook(next) {
		return nil
	}
	var trials []trial
	for _, name := range versions.Served(next) {
		newly := !versions.Serves(live, name) || versions.HasWebhook(live) || versions.ConvertingFrom(live) != "" ||
			name == versions.Preferred(next) && name != versions.Preferred(live)
		tried := slices.ContainsFunc(others, func(t trial) bool { return t.read == read && t.to == name && !t.unserves })
		if t := (trial{from: read, read: read, to: name, exposes: true}); newly && !tried && name != target && !SameSchema(live, read, next, name) {
			trials = append(trials, t)
		}
	}
	return trials
}

// unservings returns a trial for each version that stops being served, and may
// be the only one to show some stored field. A webhook is trusted to carry it.
func unservings(live, next *versions.CRD, others []trial) []trial {
	if versions.HasWebhook(live) || versions.HasWebhook(next) {
		return nil
	}
	stored := versions.Stored(live)
	// Otherwise each stored value shows in the version that it is stored in.
	someHidden := slices.ContainsFunc(stored, func(name string) bool { return !versions.Serves(live, name) })
	var trials []trial
	for _, name := range versions.Served(live) {
		t := trial{from: name, read: name, to: versions.Readable(next), unserves: true}
		if versions.Serves(next, name) || !someHidden && !slices.Contains(stored, name) || slices.Contains(others, trial{from: name, read: name, to: t.to}) {
			continue
		}
		if !SameSchema(live, name, next, t.to) {
			trials = append(trials, t)
		}
	}
	return trials
}

// relabelled returns the stored versions whose objects this change sends into
// next's storage version.
func relabelled(live, next *versions.CRD) []string {
	switch {
	case versions.HasWebhook(live):
		return []string{versions.Storage(live)}
	case versions.Storage(live) == versions.Storage(next):
		return versions.DroppedStored(live, next)
	default:
		return versions.Stored(live)
	}
}

// Migration returns the change that migrating a CRD to a storage version
// amounts to, for a Judge: every other stored version ends up with no objects.
func Migration(live *versions.CRD, to string) *versions.CRD {
	next := versions.WithStorage(live, to)
	for _, name := range versions.Stored(live) {
		if name != to && !versions.HasWebhook(live) {
			next = versions.Without(next, name)
		}
	}
	return next
}

package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Pruning comes last, so that the new is up before the old goes. This file finds what cannot wait that long.

// obstacle is an object of the install that has what another needs, and is about to give it up.
type obstacle struct {
	// One of these is set.
	leaver *leaver
	giver  *object
	live   *unstructured.Unstructured
}

// exclusives returns what an object has that no other can have at the same time.
func (d *Draft) exclusives(u *unstructured.Unstructured) []string {
	if u == nil {
		return nil
	}
	var all []string
	add := func(what string, value any) {
		if value != nil && value != "" && value != "None" && value != int64(0) {
			all = append(all, fmt.Sprint(what, " ", value))
		}
	}
	switch ref := release.RefOf(u); {
	case ref.IsCore("Service"):
		add("address", valueAt(u, "spec", "clusterIP"))
		add("node port", valueAt(u, "spec", "healthCheckNodePort"))
		for _, port := range itemsAt(u, "spec", "ports") {
			add("node port", valueAt(port, "nodePort"))
		}
	case ref.IsWorkload():
		for _, container := range itemsAt(u, "spec", "template", "spec", "containers") {
			for _, port := range itemsAt(container, "ports") {
				if add("host port", valueAt(port, "hostPort")); valueAt(u, "spec", "template", "spec", "hostNetwork") == true {
					add("host port", valueAt(port, "containerPort"))
				}
			}
		}
		for _, volume := range itemsAt(u, "spec", "template", "spec", "volumes") {
			claim := release.Ref{Kind: "PersistentVolumeClaim", Namespace: ref.Namespace, Name: text(volume, "persistentVolumeClaim", "claimName")}
			if live := d.state.Live[claim]; claim.Name != "" && (live == nil || !strings.Contains(fmt.Sprint(valueAt(live, "spec", "accessModes")), "Many")) {
				add("claim", ref.Namespace+"/"+claim.Name)
			}
		}
	}
	return all
}

// findObstacles pairs each object that needs a port, an address or a volume with the one that has it now.
func (d *Draft) findObstacles() {
	for o := range d.objects {
		if o.write.Manifest == nil {
			continue
		}
		needs := minus(d.exclusives(o.Manifest), d.exclusives(o.live))
		if len(needs) == 0 {
			continue
		}
		for _, l := range d.leaving {
			if taken := common(needs, d.exclusives(l.live)); l.write.Action == Delete && len(taken) > 0 {
				l.goesFirst("it has " + taken[0])
				o.obstacles = append(o.obstacles, obstacle{leaver: l, live: l.live})
			}
		}
		for giver := range d.objects {
			gives := minus(d.exclusives(giver.live), d.exclusives(giver.write.After))
			// Of two Services that swap, neither can go first, and the server's refusal stands.
			swaps := len(common(d.exclusives(giver.Manifest), d.exclusives(o.live))) > 0
			if giver.IsCore("Service") && giver.write.After != nil && len(common(needs, gives)) > 0 && !swaps {
				o.obstacles = append(o.obstacles, obstacle{giver: giver, live: giver.live})
			}
		}
	}
}

func (l *leaver) goesFirst(reason string) {
	if !l.early {
		l.early = true
		l.row.remark("first, because " + reason)
	}
}

func minus[T comparable](a, b []T) []T {
	return slices.DeleteFunc(slices.Clone(a), func(item T) bool { return slices.Contains(b, item) })
}

func common(a, b []string) []string { return minus(a, minus(a, b)) }

// unobstructed returns a Service without the ports and the address that its obstacles still have, for a dry run.
func (d *Draft) unobstructed(o *object, u *unstructured.Unstructured) *unstructured.Unstructured {
	if u == nil || len(o.obstacles) == 0 || !o.IsCore("Service") {
		return u
	}
	var taken []string
	for _, obstacle := range o.obstacles {
		taken = append(taken, d.exclusives(obstacle.live)...)
	}
	u = u.DeepCopy()
	drop := func(from *unstructured.Unstructured, what string, path ...string) {
		if slices.Contains(taken, fmt.Sprint(what, " ", valueAt(from, path...))) {
			unstructured.RemoveNestedField(from.Object, path...)
		}
	}
	drop(u, "address", "spec", "clusterIP")
	drop(u, "node port", "spec", "healthCheckNodePort")
	for _, port := range itemsAt(u, "spec", "ports") {
		drop(port, "node port", "nodePort")
	}
	return u
}

// switchOffFirst has the admission webhooks and policies that leave go before all else: their server may be
// dead, or be going. One with a successor stays until that is in force, unless it is seen to be in the way.
func (d *Draft) switchOffFirst() {
	for _, l := range d.leaving {
		succeeded := slices.ContainsFunc(slices.Collect(d.objects), func(o *object) bool { return o.GroupKind() == l.GroupKind() && o.row.Action != "" })
		if l.IsAdmission() && l.write.Action == Delete && !succeeded {
			l.early = true
		}
	}
}

// excuses reports whether a dry run failed only for something that the plan removes, which then goes first.
func (d *Draft) excuses(o *object, verdict Verdict) bool {
	message := verdict.Refusal + verdict.Silence
	if message == "" || verdict.Immutable {
		return false
	}
	blames := func(names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			return strings.Contains(message, strconv.Quote(name)) || strings.Contains(message, "'"+name+"'")
		})
	}
	for _, l := range d.leaving {
		switch {
		case l.write.Action != Delete:
		case l.IsAdmission() && blames(enforced(l.live)):
			l.goesFirst("it refuses " + o.String())
			return true
		case l.GroupKind() == o.GroupKind() && strings.Contains(message+" ", " "+l.Namespace+"/"+l.Name+" "):
			// An ingress controller's webhook refuses a host and path that another Ingress has.
			l.goesFirst(o.String() + " is refused beside it")
			o.obstacles = append(o.obstacles, obstacle{leaver: l, live: l.live})
			return true
		}
	}
	for gate := range d.objects {
		if after := gate.write.After; gate.IsAdmission() && after != nil && len(minus(enforced(after), enforced(gate.live))) == 0 && blames(minus(enforced(gate.live), enforced(after))) {
			gate.early = true
			return true
		}
	}
	return false
}

// enforced returns the names under which an admission object can refuse a write while its server is down.
func enforced(u *unstructured.Unstructured) []string {
	names := []string{u.GetName()}
	for _, webhook := range itemsAt(u, "webhooks") {
		if text(webhook, "failurePolicy") != "Ignore" {
			names = append(names, text(webhook, "name"))
		}
	}
	return names
}

// clearAdmission schedules the admission objects that go, or are relaxed, first.
func (d *Draft) clearAdmission(l lane, follows after) after {
	done := follows
	for _, leaver := range d.leaving {
		if leaver.early && leaver.IsAdmission() {
			done = slices.Concat(done, d.depart(leaver, follows))
		}
	}
	for _, c := range d.components {
		for _, o := range c.objects {
			if o.early {
				done = slices.Concat(done, d.apply(lane{plan: d.plan, component: c.Name}, o, follows))
			}
		}
	}
	return l.join(done)
}

// clearWay schedules an object's obstacles, and returns what it must follow.
func (d *Draft) clearWay(l lane, o *object, follows after) after {
	done := follows
	for _, obstacle := range o.obstacles {
		if obstacle.leaver != nil {
			done = slices.Concat(done, d.depart(obstacle.leaver, follows))
		} else {
			done = slices.Concat(done, d.apply(l, obstacle.giver, follows))
		}
	}
	return done
}

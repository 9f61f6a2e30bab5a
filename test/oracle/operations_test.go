package oracle_test

import (
	"maps"
	"slices"
	"strconv"
)

// The kinds of operation.
const (
	firstInstall  = "install"
	secondInstall = "second install"
	change        = "change"
	prune         = "prune"
	adopt         = "adopt"
	withoutAdopt  = "install over objects applied by hand"
	rollback      = "rollback"
	uninstall     = "uninstall"
	rerun         = "rerun"
	wrongSource   = "wrong source"
)

// operation is one command, and the change that it asks for.
type operation struct {
	kind    string
	install *install
	// from is the install's last source, plus what is to be adopted as it was applied by hand.
	from, to source
	// revision is a rollback's target.
	revision int
}

// choose returns the next operation.
func (s *sequence) choose() *operation {
	in := s.installs[0]
	if s.played > 0 && s.random.IntN(4) == 0 {
		in = s.installs[1]
	}
	op := &operation{install: in, from: source{}, to: source{}}
	maps.Copy(op.from, in.current)
	maps.Copy(op.to, in.current)
	switch n := s.random.IntN(100); {
	case in.current == nil:
		s.chooseInstall(op, n < 20)
	case n < 7:
		op.kind = rerun
		return op
	case n < 14:
		op.kind, op.to = uninstall, source{}
		return op
	case n < 16:
		op.kind, op.to = wrongSource, source{}
		// Only a chart can render nothing. An empty file of manifests is no source at all.
		if in.format != asChart || n == 15 {
			op.to.put(newPart(unrelated, s.place(in)))
		}
		return op
	case n < 28 && len(in.history) > 1:
		earlier := in.history[max(0, len(in.history)-5) : len(in.history)-1]
		target := pick(s.random, earlier)
		op.kind, op.revision, op.to = rollback, target.number, maps.Clone(target.source)
		return op
	case n < 36:
		op.kind = change
		s.add(op, true)
	case n < 50 && len(variable(op.to)) > 1:
		op.kind = prune
		delete(op.to, pick(s.random, variable(op.to)))
	default:
		op.kind = change
		if n < 60 && len(variable(op.to)) < 5 {
			s.add(op, false)
		}
		for range 1 + s.random.IntN(2) {
			s.vary(op)
		}
	}
	// These change every time, so that each source is a new revision and a stack's gate is written.
	op.to.put(newPart(anchor, s.place(in)))
	if in.format == asStack {
		op.to.put(newPart(gate, s.place(in)))
	}
	return op
}

func (s *sequence) chooseInstall(op *operation, byHand bool) {
	op.kind = firstInstall
	if other := s.other(op.install).current; other != nil {
		op.kind = secondInstall
		for _, k := range variable(other) {
			if shape := other[k].shape; k.namespace == "" && k.kind != crd && s.random.IntN(4) > 0 {
				op.to.put(s.partFor(op.install, shape))
			}
		}
		// An adoption has to go through for the sequence to go on, and a second install may be refused.
		byHand = false
	}
	for len(op.to) < 3 {
		s.add(op, byHand)
	}
}

// place returns the values that every shape sees.
func (s *sequence) place(in *install) map[string]string {
	return map[string]string{
		"install": in.name, "namespace": in.namespace, "sequence": s.name, "class": s.class, "serial": strconv.Itoa(s.played),
	}
}

// partFor mostly agrees with the other install where both want one object.
func (s *sequence) partFor(in *install, shape *shape) *part {
	p := randomPart(s.random, shape, s.place(in))
	if theirs := s.other(in).current[p.key()]; theirs != nil && s.random.IntN(4) > 0 {
		return theirs
	}
	return p
}

// add tries to put one more object in the source. With byHand, someone applies it first.
func (s *sequence) add(op *operation, byHand bool) {
	var weighted []*shape
	for _, candidate := range shapes {
		// Which of two installs' CRDs is the newer is not modelled, so only one has the CRD.
		if candidate.kind != crd || op.install == s.installs[0] && !byHand {
			weighted = append(weighted, slices.Repeat([]*shape{candidate}, candidate.weight)...)
		}
	}
	for range 10 {
		p := s.partFor(op.install, pick(s.random, weighted))
		if k := p.key(); op.to[k] != nil || byHand && s.live[k] != nil {
			continue
		}
		op.to.put(p)
		if byHand {
			op.kind = adopt
			op.from.put(p.predecessor(s.random))
		}
		return
	}
}

// vary changes one setting. An object with more settings is changed more often.
func (s *sequence) vary(op *operation) {
	type option struct {
		key         key
		name, value string
	}
	var options []option
	for _, k := range variable(op.to) {
		for _, setting := range op.to[k].shape.settings {
			others := slices.DeleteFunc(slices.Clone(setting.choices), func(c string) bool { return c == op.to[k].values[setting.name] })
			if setting.trait != rare || s.random.IntN(2) == 0 {
				options = append(options, option{k, setting.name, pick(s.random, others)})
			}
		}
	}
	o := pick(s.random, options)
	op.to.put(op.to[o.key].with(o.name, o.value))
}

// variable returns the objects of a source that operations and actors may touch.
func variable(s source) []key {
	return slices.DeleteFunc(sorted(s), func(k key) bool { return len(s[k].shape.settings) == 0 })
}

// targets returns the objects at which to plant data, mostly those that the operation changes or removes.
func (op *operation) targets() (keys []key) {
	for _, k := range variable(op.from) {
		keys = append(keys, k)
		if op.from[k] != op.to[k] || op.install.current[k] == nil {
			keys = append(keys, k, k, k)
		}
	}
	return keys
}

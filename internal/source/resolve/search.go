package resolve

import (
	"context"
	"errors"
	"slices"

	"github.com/davit-k8s/davit/internal/source/catalog"
)

const (
	// maxEffort bounds a call to a few seconds. It counts candidates tried and
	// lessons checked, not time, so a verdict is the same on every machine.
	maxEffort = 10_000_000
	// maxLessons bounds what is remembered about one bundle.
	maxLessons = 128
)

var errTooHard = errors.New("the limit of effort was reached")

// pick is a chosen bundle and the need for which it was chosen. The root has none.
type pick struct {
	candidate
	by   *node
	need *need
}

// failure is why a need cannot be met, or why a bundle cannot be chosen. It
// applies whenever all of blamed are chosen, whatever else is.
type failure struct {
	blamed []*node

	// A need of by that is unmet. The best of its options is first, which failed for cause.
	by      *node
	need    *need
	options int
	first   *node
	cause   *failure

	// Or a bundle in the way: of the same package, or if api is set, with that API.
	rival *pick
	api   *catalog.Offer

	// Or a bundle that can never be chosen.
	unusable bool
}

// search is a depth-first search over needs. On a failure it jumps back to the
// latest choice that is to blame, and remembers not to repeat that set of choices.
// Choices only ever conflict in pairs and a met need stays met, so the search is complete.
type search struct {
	*world
	// installed is the other installs that count in the namespace.
	installed []*node
	// packages and apis say who owns each: an install or a choice.
	packages map[string]*pick
	apis     map[catalog.Offer]*pick
	// elsewhere is who owns APIs without serving the namespace.
	elsewhere map[catalog.Offer]*pick

	picks   []*pick
	lessons map[*node][]*failure
	// terminal is the options that fail whoever asks for them.
	terminal map[*options]*failure
}

func (w *world) newSearch(others []*node) *search {
	s := &search{
		world:    w,
		packages: map[string]*pick{}, apis: map[catalog.Offer]*pick{}, elsewhere: map[catalog.Offer]*pick{},
		lessons: map[*node][]*failure{}, terminal: map[*options]*failure{},
	}
	for _, n := range others {
		owner := &pick{candidate: candidate{node: n}}
		if n.counts(w.ID.Namespace) {
			s.installed = append(s.installed, n)
			s.takeOwnership(owner)
			continue
		}
		for _, offer := range n.offers {
			s.elsewhere[offer] = owner
		}
	}
	return s
}

// takeOwnership makes p the owner of its package and its APIs, where they have no owner yet.
func (s *search) takeOwnership(p *pick) {
	if s.packages[p.Package] == nil {
		s.packages[p.Package] = p
	}
	for _, offer := range p.offers {
		if offer.Label == "" && s.apis[offer] == nil {
			s.apis[offer] = p
		}
	}
}

func (s *search) push(p *pick) {
	p.chosen = true
	s.picks = append(s.picks, p)
	s.takeOwnership(p)
}

func (s *search) pop() {
	p := s.picks[len(s.picks)-1]
	p.chosen = false
	s.picks = s.picks[:len(s.picks)-1]
	if s.packages[p.Package] == p {
		delete(s.packages, p.Package)
	}
	for _, offer := range p.offers {
		if s.apis[offer] == p {
			delete(s.apis, offer)
		}
	}
}

// solve returns root and the bundles that it needs, or why there is no such set.
func (s *search) solve(ctx context.Context, root candidate) ([]*pick, *failure, error) {
	if root.from == nil {
		// Lessons assume that whatever could meet a need is in a catalog.
		clear(s.lessons)
		clear(s.terminal)
	}
	if s.unusable(root.node) {
		return nil, &failure{unusable: true}, nil
	}
	if s.Policy.exclusive() {
		if f := s.clash(root.node); f != nil {
			return nil, f, nil
		}
	}
	s.push(&pick{candidate: root})
	defer func() {
		for len(s.picks) > 0 {
			s.pop()
		}
	}()
	if !s.NoDeps {
		if f, err := s.meetFrom(ctx, 0, 0); f != nil || err != nil {
			return nil, f, err
		}
	}
	return slices.Clone(s.picks), nil, nil
}

func (s *search) unusable(n *node) bool {
	_, unreadable := s.needsOf(n)
	return n.install == nil && (n.withdrawn() || unreadable != nil && !s.NoDeps)
}

// meetFrom meets every need from the given one of the given pick onwards.
func (s *search) meetFrom(ctx context.Context, at, next int) (*failure, error) {
	for ; at < len(s.picks); at, next = at+1, 0 {
		for by := s.picks[at].node; next < len(by.needs); next++ {
			s.effort += len(s.picks)
			if n := by.needs[next]; providerAmong(n, s.picks, s.installed) == nil && !n.metByAPIs(s.served) {
				return s.meet(ctx, at, next)
			}
		}
	}
	return nil, nil
}

// meet tries each option for one need that is unmet, and with it all later needs.
func (s *search) meet(ctx context.Context, at, next int) (*failure, error) {
	by := s.picks[at].node
	n := by.needs[next]
	f := &failure{by: by, need: n, blamed: []*node{by}}
	if owner := s.packages[n.pkg]; n.kind == needPackage && owner != nil {
		f.rival = owner
		f.blame(owner.blame(), nil)
		return s.learn(f), nil
	}
	options, err := s.optionsFor(ctx, n, by.catalog())
	if err != nil {
		return nil, err
	}
	f.options = len(options.candidates)
	if known := s.terminal[options]; known != nil {
		f.first, f.cause = known.first, known.cause
		return s.learn(f), nil
	}
	terminal := true
	for _, c := range options.candidates {
		cause := s.obstacle(c.node)
		if cause == nil {
			s.push(&pick{candidate: c, by: by, need: n})
			if cause, err = s.meetFrom(ctx, at, next+1); cause == nil {
				return nil, err
			}
			s.pop()
			if !slices.Contains(cause.blamed, c.node) {
				return cause, nil
			}
		}
		if s.effort > maxEffort {
			return nil, errTooHard
		}
		if f.first == nil {
			f.first, f.cause = c.node, cause
		}
		terminal = terminal && !slices.ContainsFunc(cause.blamed, func(b *node) bool { return b != c.node })
		f.blame(cause.blamed, c.node)
	}
	if terminal {
		s.terminal[options] = f
	}
	return s.learn(f), ctx.Err()
}

func (f *failure) blame(nodes []*node, but *node) {
	for _, n := range nodes {
		if n != but && !slices.Contains(f.blamed, n) {
			f.blamed = append(f.blamed, n)
		}
	}
}

// blame is empty for an install, which is no choice of the search.
func (p *pick) blame() []*node {
	if !p.chosen {
		return nil
	}
	return []*node{p.node}
}

func (s *search) learn(f *failure) *failure {
	for _, n := range f.blamed {
		if len(s.lessons[n]) < maxLessons {
			s.lessons[n] = append(s.lessons[n], f)
		}
	}
	return f
}

// obstacle returns why a dependency cannot be chosen now, or nil.
func (s *search) obstacle(n *node) *failure {
	s.effort += 4 + len(n.offers)
	if s.unusable(n) {
		return &failure{unusable: true}
	}
	if f := s.clash(n); f != nil {
		return f
	}
	for _, lesson := range s.lessons[n] {
		s.effort++
		if !slices.ContainsFunc(lesson.blamed, func(b *node) bool { return b != n && !b.chosen }) {
			return lesson
		}
	}
	return nil
}

// clash keeps to one bundle for a package and one provider for an API. A second
// install of a package that serves other namespaces shares its APIs.
func (s *search) clash(n *node) *failure {
	if owner := s.packages[n.Package]; owner != nil {
		return &failure{rival: owner, blamed: owner.blame()}
	}
	for i, offer := range n.offers {
		owner := s.apis[offer]
		if owner == nil && offer.Label == "" {
			owner = s.elsewhere[offer]
		}
		if owner != nil && owner.Package != n.Package {
			return &failure{rival: owner, api: &n.offers[i], blamed: owner.blame()}
		}
	}
	return nil
}

// providerAmong returns the choice or the install that meets a need, or nil.
func providerAmong(n *need, picks []*pick, installed []*node) *node {
	for _, p := range picks {
		if n.metBy(p.node) {
			return p.node
		}
	}
	if i := slices.IndexFunc(installed, n.metBy); i >= 0 {
		return installed[i]
	}
	return nil
}

// served leaves out an API whose owner does not serve the namespace, or is being replaced.
func (s *search) served(offer catalog.Offer) bool {
	if s.Served == nil || s.elsewhere[offer] != nil || s.current != nil && slices.Contains(s.current.offers, offer) {
		return false
	}
	return s.Served(offer.API)
}

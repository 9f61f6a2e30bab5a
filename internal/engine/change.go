package engine

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// Request is the user's decisions, and what the caller has found out for itself.
type Request struct {
	plan.Options
	// Findings join the plan's: they are shown, waived and refused in the same way.
	Findings finding.List
	// Check, if set, adds the findings that follow from the plans of an install or an upgrade.
	Check func(context.Context, []*plan.Plan) (finding.List, error)
	// Read is the objects that the Releases were rendered from; nil stands for one that does not exist. Planning from
	// the same reading spares a request for each.
	Read map[release.Ref]*unstructured.Unstructured
	// Records, if set, is all that there were when the Releases were rendered. A plan starts from the same, so that a run which came in between is noticed.
	Records map[release.ID]*record.Record
}

// Change is the plans of one run, each after those that it depends on. Nothing
// has been written to make it.
type Change struct {
	Plans []*plan.Plan `json:"plans"`
	// Findings is those of the request and of every plan.
	Findings finding.List `json:"findings"`
}

// Writes reports whether applying the change would write anything. One that
// does not may still wait for what is not ready.
func (c *Change) Writes() bool { return slices.ContainsFunc(c.Plans, (*plan.Plan).Writes) }

func newChange(request Request, plans ...*plan.Plan) *Change {
	found := slices.Concat(request.Findings, plan.Clashes(plans)).Waive(request.Waivers, request.Backup != "")
	for _, p := range plans {
		found = append(found, p.Findings...)
	}
	found = append(found, request.Waivers.Unused(found)...)
	return &Change{Plans: plans, Findings: append(finding.List{}, found.Sorted()...)}
}

// Plan works out how to make the cluster match some Releases, given each after
// those that it depends on. A dependency that an earlier run left unfinished is
// finished too. Blocking findings are in the Change, not in the error.
func (e *Engine) Plan(ctx context.Context, request Request, releases ...*release.Release) (*Change, error) {
	releases, err := e.withUnfinished(ctx, releases)
	if err != nil {
		return nil, err
	}
	plans := make([]*plan.Plan, len(releases))
	group, planning := errgroup.WithContext(ctx)
	for i, rel := range releases {
		group.Go(func() (err error) {
			plans[i], err = e.planOne(planning, request, rel, releases[:i])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if request.Check != nil {
		found, err := request.Check(ctx, plans)
		if err != nil {
			return nil, err
		}
		request.Findings = slices.Concat(request.Findings, found)
	}
	return newChange(request, plans...), nil
}

func (e *Engine) withUnfinished(ctx context.Context, releases []*release.Release) ([]*release.Release, error) {
	seen := map[release.ID]bool{}
	for _, rel := range releases {
		seen[rel.ID] = true
	}
	var all []*release.Release
	var add func(*release.Release) error
	add = func(rel *release.Release) error {
		for _, id := range rel.DependsOn {
			if seen[id] {
				continue
			}
			seen[id] = true
			r, err := e.records.Get(ctx, id)
			if err != nil {
				return err
			}
			// What a controller runs is for it to finish, and under that install's own account.
			if latest := r.Latest(); r.Working() != nil || latest == nil || latest.Status == record.Uninstalling || latest.Info.Manager != nil || rel.Manager != nil {
				continue
			}
			unfinished, err := e.records.Release(ctx, id, r.Latest())
			if err == nil {
				err = add(unfinished)
			}
			if err != nil {
				return err
			}
		}
		all = append(all, rel)
		return nil
	}
	for _, rel := range releases {
		if err := add(rel); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (e *Engine) planOne(ctx context.Context, request Request, rel *release.Release, earlier []*release.Release) (*plan.Plan, error) {
	options := request.Options
	known := request.Records[rel.ID]
	if known == nil && request.Records != nil {
		known = &record.Record{Install: rel.ID}
	}
	state, err := e.begin(ctx, rel.ID, known)
	if err != nil {
		return nil, err
	}
	rel = e.mirrors.Release(rel)
	if latest := state.Record.Latest(); plan.KeepsPods(rel, latest) {
		before, err := e.records.Release(ctx, rel.ID, latest)
		if err != nil {
			return nil, err
		}
		rel = plan.WithPodsOf(rel, before)
	}
	rel = plan.AsRecorded(rel, state.Record.Latest())
	target := plan.NewTarget(rel, state.Cluster, earlier)
	if baseline := plan.Baseline(state.Record); baseline != nil && baseline.Info.Mirrored {
		before, err := e.records.Release(ctx, rel.ID, baseline)
		if err != nil {
			return nil, err
		}
		target.Findings = append(target.Findings, plan.LeavesMirror(rel, before, e.mirrors)...)
	}
	for ref, read := range request.Read {
		if ref.IsCore("Secret") {
			target.Concealed = append(target.Concealed, fields.PasswordsIn(read)...)
		}
	}
	places := target.Places()
	for _, place := range places {
		if live, read := request.Read[place.Ref]; read {
			state.Live[place.Ref] = live
		}
	}
	if err := e.read(ctx, &state, places, options.Leftovers); err != nil {
		return nil, err
	}
	if state.Record.Latest() == nil && marksAny(state, rel.ID) {
		if err := e.rebuild(ctx, &state); err != nil {
			return nil, err
		}
	}
	draft, err := e.informed(ctx, state, func(state plan.State) (*plan.Draft, error) { return plan.NewDraft(target, state, options) })
	if err != nil {
		return nil, err
	}
	return e.finish(ctx, draft)
}

func marksAny(state plan.State, id release.ID) bool {
	for _, live := range state.Live {
		if live != nil && release.MarkOf(live).OwnedBy(id) {
			return true
		}
	}
	return false
}

// begin reads what every plan starts from. known is the install's record, or nil if that has yet to be read.
func (e *Engine) begin(ctx context.Context, id release.ID, known *record.Record) (plan.State, error) {
	state := plan.State{Now: time.Now(), Record: known, Live: map[release.Ref]*unstructured.Unstructured{}}
	var reading errgroup.Group
	reading.Go(func() (err error) {
		if known == nil {
			state.Record, err = e.records.Get(ctx, id)
		}
		return err
	})
	var err error
	state.Cluster, err = e.client.Cluster(ctx)
	if recordErr := reading.Wait(); err == nil {
		err = recordErr
	}
	return state, err
}

// read fetches the objects at some places, those with some refs, and those of the inventory.
func (e *Engine) read(ctx context.Context, state *plan.State, places []plan.Place, refs []release.Ref) error {
	refs = slices.Clone(refs)
	for _, entry := range slices.Concat(state.Record.Inventory, state.Found) {
		refs = append(refs, entry.Ref)
	}
	return observe.Read(ctx, e.client, *state, append(places, plan.Locate(state.Cluster, refs...)...))
}

// rebuild finds an install's objects by their marks.
func (e *Engine) rebuild(ctx context.Context, state *plan.State) (err error) {
	if state.Found, err = observe.Marked(ctx, e.client, state.Cluster, state.Record.Install); err != nil {
		return err
	}
	return e.read(ctx, state, nil, nil)
}

func (e *Engine) finish(ctx context.Context, draft *plan.Draft) (*plan.Plan, error) {
	writer, err := e.writer(draft.Account())
	if err != nil {
		return nil, err
	}
	answers, err := observe.Ask(ctx, e.client, writer, draft.Questions())
	if err != nil {
		return nil, err
	}
	questions := draft.Review(answers)
	if answers, err = observe.Ask(ctx, e.client, writer, questions); err != nil {
		return nil, err
	}
	if answers.Dependents, err = e.judgeDependents(ctx, questions.Dependents); err != nil {
		return nil, err
	}
	return draft.Finish(answers), nil
}

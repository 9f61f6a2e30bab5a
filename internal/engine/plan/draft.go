package plan

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/dependents"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Draft is a plan that awaits the cluster's answers.
type Draft struct {
	plan   *Plan
	state  State
	target *Target
	by     *Claimant

	components []*component
	leaving    []*leaver
	// lastly is the hooks of an uninstall that stay until its end.
	lastly []*Departure
	// volumes is the claims that the run leaves behind and that no manifest has, and lack what it takes to know them.
	volumes []Change
	lack    Lack
	// newNamespaces is those that the run creates, owned or not.
	newNamespaces map[string]bool
	// atStake is the objects that a backup must contain, apart from the CRDs that change.
	atStake []Place
	// dependents is what was asked about the versions that go, and repairs what is done about them.
	dependents *Dependents
	repairs    []dependents.Repair
}

// component is a Release's component with a decision on each object.
type component struct {
	release.Component
	judge   ready.Judge
	objects []*object
	hooks   []*hook
}

// object is a Claim and what the plan makes of it.
type object struct {
	*Claim
	live   *unstructured.Unstructured
	write  Write
	row    Change
	crd    *transition
	hidden Hidden
	// ofHook means that it is a hook's, and is applied although the hook is not reached.
	ofHook bool
	// orphans and grows are for a StatefulSet that is made again around its pods.
	orphans bool
	grows   []Grow
	// disposable is true of a hook that may be deleted and made again if the server refuses to update it.
	disposable bool
	// obstacles must give something up first. early means that the object itself is in another's way.
	obstacles []obstacle
	early     bool
	// steps is its write, once it is scheduled.
	steps     after
	scheduled bool
}

func (o *object) decide() {
	o.write = Write{}
	if !o.External {
		o.write = o.Against(o.live)
	}
	o.row = Change{Action: o.write.Action, Ref: o.Ref, Note: o.write.Note}
}

// NewDraft decides what it takes to bring a cluster to a target.
func NewDraft(target *Target, state State, options Options) (*Draft, error) {
	rel := target.Given
	content, err := record.ContentOf(rel)
	if err != nil {
		return nil, err
	}
	d := newDraft(state, options)
	d.target = target
	d.plan.Package, d.plan.To, d.plan.Release, d.plan.Content = rel.Package, rel.Version, rel, content
	d.plan.Findings = append(d.plan.Findings, target.Findings...)
	d.number()
	d.note(GuardManager(state.Record, options.ManagerKind, d.plan.Operation)...)
	d.by = claimant(rel, state, options, d.plan.Records)
	d.by.inherited = target.inherited
	if err := d.claim(); err != nil {
		return nil, err
	}
	d.followPods()
	d.checkNamespaces()
	d.checkNames()
	d.checkTokens()
	d.takeInventory()
	d.findObstacles()
	d.suspectSource()
	d.switchOffFirst()
	return d, nil
}

func newDraft(state State, options Options) *Draft {
	d := &Draft{state: state, newNamespaces: map[string]bool{}, plan: &Plan{
		Install: state.Record.Install, Record: state.Record, Found: state.Found, Live: state.Live, Options: options,
		Changes: []Change{}, claims: map[release.Ref]*Claim{}, departures: map[release.Ref]*Departure{},
	}}
	if working := state.Record.Working(); working != nil {
		d.plan.From = working.Info.Version
	}
	if len(state.Found) > 0 {
		d.note(RecordRebuilt.On(d.plan.Install.String(), "its record is gone; %d objects carry its mark and are taken as its inventory", len(state.Found)))
	}
	return d
}

func claimant(rel *release.Release, state State, options Options, revised bool) *Claimant {
	by := &Claimant{
		Info: rel.Info, Known: state.Known, FieldManager: cmp.Or(rel.FieldManager, "davit"), Options: options,
		Revised: revised, former: formerManagers(state.Record, rel.Manager),
		deployed: state.Record.Latest() != nil && state.Record.Latest().Status == record.Deployed, generated: rel.GeneratedValues,
		hadCharts: slices.ContainsFunc(state.Record.Revisions, func(r record.Revision) bool { return r.Info.Origin.Format.HasCharts() }),
	}
	for _, entry := range state.Record.Inventory {
		if !entry.Hook {
			by.had = append(by.had, entry.Ref)
		}
	}
	return by
}

// Account returns the account that would make the draft's writes, or nil.
func (d *Draft) Account() *release.ID { return d.plan.Options.Account }

func (d *Draft) note(findings ...finding.Finding) {
	d.plan.Findings = append(d.plan.Findings, findings...)
}

// number decides whether the run makes a revision, resumes one or leaves the record alone.
func (d *Draft) number() {
	p, latest := d.plan, d.state.Record.Latest()
	p.Operation, p.Revision, p.Records = record.Upgrade, 1, true
	switch {
	case p.Options.RollbackTo > 0:
		p.Operation = record.Rollback
	case d.state.Record.Working() == nil && len(d.state.Found) == 0:
		p.Operation = record.Install
	}
	if latest == nil {
		return
	}
	if latest.Info.Package != p.Package {
		d.note(NameTaken.On(p.Install.String(), "is an install of package %s, not %s", latest.Info.Package, p.Package).
			WithFix("Uninstall it first.").Or("Or choose another %s.", remedy.Name))
	}
	switch {
	case latest.Status == record.Uninstalling:
		p.Operation, p.Revision = record.Install, latest.Number+1
	case latest.Digest != p.Content.Digest:
		p.Revision = latest.Number + 1
	case latest.Status == record.Deployed:
		p.Revision, p.Records = latest.Number, false
	default:
		p.Operation, p.Revision, p.Resumes = latest.Operation, latest.Number, true
	}
}

func (d *Draft) claim() error {
	filled, issued, err := certs.Fill(d.target.Fitted, d.state.Live, d.state.Now)
	if err != nil {
		return err
	}
	d.plan.Certificates = issued
	autoscaled := autoscaledIn(filled)
	for _, given := range filled.Components {
		c := &component{Component: given}
		if c.judge, err = ready.NewJudge(given.Readiness); err != nil {
			d.note(ObjectMalformed.On(given.Name, "%v", err).WithFix("Correct the CEL expression."))
		}
		for _, wanted := range given.Objects {
			wanted.Manifest = d.withoutMissingOwners(wanted.Manifest)
			o := &object{Claim: newClaim(d.by, d.target.placeOf(wanted.Manifest), wanted)}
			o.live = d.state.Live[o.Ref]
			o.Claim = o.Under(d.state.Live[release.CRDRef(o.CollectedWith)])
			o.Policy.Autoscaled = autoscaled[o.Ref]
			o.Policy.OwnCA = slices.ContainsFunc(issued, func(i certs.Issued) bool { return slices.Contains(i.Trusting, o.Ref) })
			o.issued = slices.ContainsFunc(issued, func(i certs.Issued) bool { return i.Secret == o.Ref })
			o.format = cmp.Or(given.Format, d.by.Origin.Format)
			o.Policy.KeepsEdits = o.format == release.FormatBundle && !o.issued && (o.IsCore("ConfigMap") || o.IsCore("Secret"))
			o.scales = scaleTarget(d.state.Cluster, o.Manifest)
			o.Former = d.state.Record.Former(o.Ref)
			if o.decide(); !o.External {
				d.plan.claims[o.Ref] = o.Claim
			}
			if o.IsCRD() && o.live != nil {
				d.draftCRD(o)
				// Within one version, the CRD may be a newer one that another install has left.
				o.write.Lack.Priors = o.write.Lack.Priors || d.by.Priors == nil && (o.crd != nil && d.plan.From != "" && d.plan.From == d.by.Version || d.followsUnfinished())
			}
			c.objects = append(c.objects, o)
		}
		c.hooks = d.hooksOf(given)
		c.objects = append(c.objects, d.staleHooks(c)...)
		d.noteUnreached(c)
		d.components = append(d.components, c)
		d.plan.Components = append(d.plan.Components, Node{Name: given.Name, DependsOn: given.DependsOn, Objects: len(c.objects)})
	}
	for o := range d.objects {
		api, coming := d.target.coming[o.Manifest.GroupVersionKind()]
		crd := d.find(release.CRDRef(api.crd))
		o.RetriesRefusal = coming && (!api.own || crd == nil || crd.live == nil || crd.write.Manifest != nil)
	}
	return nil
}

// objects yields the objects of every component.
func (d *Draft) objects(yield func(*object) bool) {
	for _, c := range d.components {
		for _, o := range c.objects {
			if !yield(o) {
				return
			}
		}
	}
}

func (d *Draft) find(ref release.Ref) *object {
	if ref.Name == "" {
		return nil
	}
	for o := range d.objects {
		if o.Ref == ref {
			return o
		}
	}
	return nil
}

func (d *Draft) checkNamespaces() {
	needed, creatable := map[string]bool{}, map[string]bool{}
	for _, namespace := range d.target.Fitted.Namespaces {
		needed[namespace.Name], creatable[namespace.Name] = true, true
	}
	for o := range d.objects {
		needed[o.Namespace] = true
		if o.IsNamespace() {
			creatable[o.Name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		ref := release.NamespaceRef(name)
		// One that was not read is taken to exist: a tenant may have no right to see it.
		switch live, read := d.state.Live[ref]; {
		case !read:
		case live != nil && live.GetDeletionTimestamp() != nil:
			d.note(terminating(ref))
		case live != nil:
		case creatable[name]:
			d.newNamespaces[name] = true
		default:
			d.note(NamespaceMissing.On(ref.String(), "does not exist, and objects of %s go in it", d.plan.Install.Name).
				WithFix("%s", remedy.Run("kubectl", "create", "namespace", name)))
		}
	}
}

// takeInventory lists what the install will have, and what it had that must go.
func (d *Draft) takeInventory() {
	had := d.asHooks(record.Merge(d.state.Record.Inventory, d.state.Found))
	var has []record.Entry
	for _, c := range d.components {
		for _, h := range c.hooks {
			has = append(has, record.Entry{Ref: h.Ref, Component: c.Name, Hook: true})
		}
	}
	wanted := map[release.Ref]bool{}
	for _, c := range d.components {
		var objects []record.Entry
		for _, o := range c.objects {
			wanted[o.Ref] = true
			if !o.External || o.live != nil && release.MarkOf(o.live).OwnedBy(d.plan.Install) {
				objects = append(objects, record.Entry{Ref: o.Ref, Component: c.Name, Keep: o.Keep, Privileged: o.Privileged, Hook: o.ofHook})
			}
		}
		has = record.Merge(has, objects)
	}
	// What a hook made may be in use, so like Helm davit does not prune it.
	var stale, hooks []record.Entry
	for _, entry := range had {
		switch {
		case entry.Hook || len(d.state.Found) > 0 && wanted[entry.Ref]:
			hooks = append(hooks, entry)
		case !wanted[entry.Ref]:
			stale = append(stale, entry)
		}
	}
	for _, c := range d.components {
		for _, h := range c.Hooks {
			wanted[release.RefOf(h.Manifest)] = true
		}
	}
	// What is out of reach now is pruned by a later run.
	d.plan.Inventory = record.Merge(slices.Concat(hooks, slices.DeleteFunc(slices.Clone(stale), func(e record.Entry) bool { return !d.outOfReach(e.Ref) })), has)
	d.plan.Records = d.plan.Records || !slices.Equal(d.plan.Inventory, d.state.Record.Inventory)
	d.leave(stale, slices.DeleteFunc(slices.Concat(d.plan.Options.Leftovers, d.helmLeftovers(wanted)), func(ref release.Ref) bool { return wanted[ref] }))
	d.noteHelmLeftovers(wanted)
}

// adviseWithoutAdopt keeps a rollback, a test and an uninstall from suggesting a flag that they lack.
func (d *Draft) adviseWithoutAdopt() {
	for i, f := range d.plan.Findings {
		if f.Code == NotAdopted && d.plan.Operation != record.Install && d.plan.Operation != record.Upgrade {
			d.plan.Findings[i] = f.WithFix("To take it over, add %s.", f.Code.Allow(f.Object))
		}
	}
}

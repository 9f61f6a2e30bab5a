package source

import (
	"cmp"
	"context"
	"fmt"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// Upgrade is the way from an install's version to the newest one allowed.
type Upgrade struct {
	// From is the version that the way starts at, for an install from a catalog.
	From string
	// Hops are applied in order. An install that has nowhere to go has one, to
	// its own version, which carries new inputs and repairs drift. There is
	// none if a finding blocks that no waiver lifts.
	Hops []Hop
	// Findings is about the way as a whole.
	Findings finding.List
}

// Hop is one step of an Upgrade.
type Hop struct {
	// Version is empty if only Load can tell.
	Version string
	// Load renders the hop. Call it once the hop before is in place, with the
	// Loader's facts brought up to date. A stack's later hops contain only its
	// operators, for a preview: find the way anew after each hop.
	Load func(context.Context) (*Result, error)
}

// Upgrade finds the way forward for the install that req names, with its
// recorded inputs under the request's. An install from a catalog follows the
// catalog's edges, and so do a stack's operators; all else is loaded again from where it came.
func (l *Loader) Upgrade(ctx context.Context, req Request) (*Upgrade, error) {
	current, err := l.Recorded(ctx, release.ID{Namespace: req.Namespace, Name: req.Name})
	if err != nil {
		return nil, err
	}
	recorded, err := inputsOf(current)
	if err != nil {
		return nil, err
	}
	origin := current.Origin
	req.Settings = req.over(recorded.Settings)
	req.Source, req.Version = origin.Location, cmp.Or(req.Version, origin.Range)
	before := recorded.Values.Map()
	j, err := l.newJob(ctx, req, ledgerOf(current, recorded.Values))
	if err != nil {
		return nil, err
	}
	j.upgrading, j.given = true, recorded.Given
	if j.given != (given{}) && lacksKeys(before, j.values.Map()) {
		// A later install with the first one's flags leaves these out.
		j.given.Sets++
	}
	way, err := l.findWay(ctx, j, current)
	if err != nil {
		return nil, err
	}
	for _, name := range j.emptiedFiles {
		way.Findings = append(way.Findings, InputEmpty.On(name, "the file sets nothing, so %s would lose the values that it gave", current.ID).
			WithFix("Check the step that wrote it. To drop those values, pass %s.", InputEmpty.Allow("")))
	}
	return way, nil
}

func (l *Loader) findWay(ctx context.Context, j *job, current *release.Release) (*Upgrade, error) {
	origin := current.Origin
	switch {
	case origin.Format == release.FormatBundle && (origin.Location == "" || len(j.Catalogs) > 0):
		return l.upgradePackage(ctx, j, current)
	case origin.Format == release.FormatIstio:
		return nil, remedy.Add(fmt.Errorf("%s was made by davit istio", current.ID), "Change it with: %s", remedy.Davit("istio", "install"))
	case origin.Format == release.FormatOLM:
		return nil, remedy.Add(fmt.Errorf("%s was made by davit olm", current.ID), "Change it with: %s", remedy.Davit("olm", "install"))
	case origin.Format == release.FormatGuard:
		return nil, remedy.Add(fmt.Errorf("%s was made by davit guard", current.ID), "Change it with: %s", remedy.Davit("guard", "install"))
	case origin.Location == "-" || origin.Location == "":
		return nil, remedy.Add(fmt.Errorf("%s came from standard input, which cannot be read again", current.ID),
			"Run: %s", remedy.Davit("install", "SOURCE", remedy.Name.Is(current.Name)).In(current.Namespace))
	case origin.Format == release.FormatStack:
		return l.upgradeStack(ctx, j)
	}
	return &Upgrade{Hops: []Hop{{Load: func(ctx context.Context) (*Result, error) { return l.loadLocation(ctx, j) }}}}, nil
}

func (l *Loader) upgradePackage(ctx context.Context, j *job, current *release.Release) (*Upgrade, error) {
	r, err := l.newResolution(ctx, j, current.ID, current.Package)
	if err != nil {
		return nil, err
	}
	if len(r.catalogs) == 0 {
		return nil, ErrNoCatalog
	}
	path, err := resolve.Upgrade(ctx, r.request)
	if err != nil {
		return nil, err
	}
	working, _ := l.installed(current.ID)
	upgrade := &Upgrade{From: working.Version, Findings: path.Findings}
	for _, hop := range path.Hops {
		upgrade.Hops = append(upgrade.Hops, Hop{
			Version: versionOf(hop),
			Load:    func(ctx context.Context) (*Result, error) { return r.render(ctx, hop, nil) },
		})
	}
	if len(path.Hops) == 0 && len(path.Findings.Blocking()) == 0 {
		upgrade.Hops = []Hop{{
			Version: working.Version,
			Load:    func(ctx context.Context) (*Result, error) { return r.stay(ctx, current, working.Version) },
		}}
	}
	return upgrade, nil
}

func versionOf(hop resolve.Result) string {
	if len(hop.Steps) == 0 {
		return ""
	}
	return hop.Steps[len(hop.Steps)-1].Bundle.Version.String()
}

// stay returns the installed version again. Unless the inputs have changed it
// is the recorded Release, so that a version which has left its catalog can stay.
func (r *resolution) stay(ctx context.Context, current *release.Release, version string) (*Result, error) {
	in, err := r.job.encodeInputs()
	if err != nil {
		return nil, err
	}
	recorded, err := inputsOf(current)
	if err != nil {
		return nil, err
	}
	before, err := recorded.encode()
	if err != nil {
		return nil, err
	}
	// Of a stack's operator only the description is given, and to return that would prune it.
	if len(current.Components) > 0 && current.Version == version && string(in) == string(before) {
		same := *current
		if current.Manager != nil {
			// A controller's Release becomes the command line's, with the pods that it has.
			bundle.Unbind(&same)
			same.Manager, same.Inputs = nil, in
		}
		same.Origin.Catalogs = r.catalogs.locations()
		same.Origin.Range, same.Origin.Channel = r.job.Version, cmp.Or(r.job.Channel, current.Origin.Channel)
		return &Result{Releases: []*release.Release{&same}}, nil
	}
	request := r.request
	request.Version = version
	if len(request.Channels) == 0 && current.Origin.Channel != "" {
		request.Channels = []string{current.Origin.Channel}
	}
	resolved, err := resolve.Resolve(ctx, request)
	if err != nil {
		return nil, err
	}
	return r.render(ctx, resolved, nil)
}

// Outlook says what an upgrade would do: the versions that it would pass
// through, and what holds it back. It is empty for an install from no catalog.
func (l *Loader) Outlook(ctx context.Context, current *release.Release, catalogs []string) (versions []string, findings finding.List) {
	if current.Manager != nil || current.Origin.Format != release.FormatBundle || current.Origin.Location != "" && len(catalogs) == 0 {
		return nil, nil
	}
	upgrade, err := l.Upgrade(ctx, Request{Name: current.Name, Namespace: current.Namespace, Catalogs: catalogs})
	if err != nil {
		return nil, finding.List{UpgradesUnknown.On(current.Package, "%v", err).WithFix("Pass %s if the catalog has moved.", remedy.Catalog)}
	}
	for _, hop := range upgrade.Hops {
		if hop.Version != upgrade.From && hop.Version != "" {
			versions = append(versions, hop.Version)
		}
	}
	return versions, upgrade.Findings
}

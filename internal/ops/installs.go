package ops

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/suggest"
)

// Install is an install's latest revision.
type Install struct {
	release.ID
	Package   string         `json:"package"`
	Version   string         `json:"version,omitempty"`
	Revision  int            `json:"revision"`
	Status    RevisionStatus `json:"status"`
	Message   string         `json:"message,omitempty"`
	Updated   time.Time      `json:"updated"`
	Origin    release.Origin `json:"origin"`
	Watch     []string       `json:"watch,omitempty"`
	DependsOn []release.ID   `json:"dependsOn,omitempty"`
	// Manager is the object for which the controller runs it.
	Manager *release.Manager `json:"driver,omitempty"`
}

func installOf(r *record.Record) Install {
	latest := r.Latest()
	return Install{
		ID: r.Install, Package: latest.Info.Package, Version: latest.Info.Version,
		Revision: latest.Number, Status: latest.Status, Message: latest.Message, Updated: latest.Time,
		Origin: publicOrigin(latest.Info.Origin), Watch: latest.Info.Watch, DependsOn: latest.Info.DependsOn, Manager: latest.Info.Manager,
	}
}

// publicOrigin leaves out the queries of URLs, which may contain tokens.
func publicOrigin(origin release.Origin) release.Origin {
	public := func(location string) string {
		if strings.Contains(location, "://") {
			location, _, _ = strings.Cut(location, "?")
		}
		return location
	}
	catalogs := origin.Catalogs
	origin.Location, origin.Catalog, origin.Catalogs = public(origin.Location), public(origin.Catalog), nil
	for _, location := range catalogs {
		origin.Catalogs = append(origin.Catalogs, public(location))
	}
	return origin
}

// Installs is what is installed.
type Installs struct {
	Installs []Install `json:"installs"`
	// Findings is about the records that cannot be read.
	Findings finding.List `json:"findings,omitempty"`
	// Elsewhere counts the installs of other namespaces.
	Elsewhere int `json:"-"`
}

// List returns the installs of a namespace, or of all if that is empty.
func (c *Cluster) List(ctx context.Context, namespace string) (*Installs, error) {
	records, unreadable, err := c.engine.List(ctx)
	list := &Installs{Installs: []Install{}}
	for _, r := range records {
		if namespace == "" || r.Install.Namespace == namespace {
			list.Installs = append(list.Installs, installOf(r))
		} else {
			list.Elsewhere++
		}
	}
	for _, err := range unreadable {
		list.Findings = append(list.Findings, record.Unreadable.On("", "%v", err))
	}
	return list, err
}

// History is an install's last revisions, oldest first.
type History struct {
	release.ID
	Revisions []Revision `json:"revisions"`
}

// Revision is one entry of a History.
type Revision struct {
	Revision  int              `json:"revision"`
	Version   string           `json:"version,omitempty"`
	Operation Operation        `json:"operation"`
	Status    RevisionStatus   `json:"status"`
	Time      time.Time        `json:"time"`
	Message   string           `json:"message,omitempty"`
	Origin    release.Origin   `json:"origin"`
	Manager   *release.Manager `json:"driver,omitempty"`
}

// History returns that of an install.
func (c *Cluster) History(ctx context.Context, id release.ID) (*History, error) {
	r, err := c.record(ctx, id)
	if err != nil {
		return nil, err
	}
	history := &History{ID: id}
	for _, rev := range r.Revisions {
		history.Revisions = append(history.Revisions, Revision{
			Revision: rev.Number, Version: rev.Info.Version, Operation: rev.Operation, Status: rev.Status,
			Time: rev.Time, Message: rev.Message, Origin: publicOrigin(rev.Info.Origin), Manager: rev.Info.Manager,
		})
	}
	return history, nil
}

func (c *Cluster) record(ctx context.Context, id release.ID) (*record.Record, error) {
	r, err := c.engine.Record(ctx, id)
	return r, c.suggestInstall(ctx, id, err)
}

// suggestInstall adds the likely fix to the error for an install that does not exist.
func (c *Cluster) suggestInstall(ctx context.Context, id release.ID, err error) error {
	if !errors.Is(err, engine.ErrNotInstalled) {
		return err
	}
	// Without the list there is just no suggestion.
	records, _, _ := c.engine.List(ctx)
	var names []string
	for _, r := range records {
		if r.Install.Name == id.Name {
			return remedy.Add(err, "There is one in another namespace: add %s", remedy.Namespace.Is(r.Install.Namespace))
		}
		if r.Install.Namespace == id.Namespace {
			names = append(names, r.Install.Name)
		}
	}
	if hint := suggest.DidYouMean(id.Name, names); hint != "" {
		return remedy.Add(err, "%s", hint)
	}
	return remedy.Add(err, "See what is: %s", remedy.Davit("list", "-A"))
}

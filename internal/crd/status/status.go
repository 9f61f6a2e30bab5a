// Package status describes where a CRD stands in the life of its versions, and
// what to do next. It only reads.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/davit-k8s/davit/internal/crd/dependents"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/usage"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// probeTimeout keeps one dead webhook from delaying a whole listing.
const probeTimeout = 20 * time.Second

// Health is what a probe made of a conversion webhook.
type Health string

// The states of conversion.
const (
	NoWebhook Health = "none"
	Healthy   Health = "healthy"
	// Untested means that there is no object, or no second version, to convert.
	Untested Health = "untested"
	Failing  Health = "failing"
)

// Status is the state of one CRD.
type Status struct {
	Name        string   `json:"name"`
	Versions    []string `json:"versions"`
	Served      []string `json:"served"`
	Deprecated  []string `json:"deprecated,omitempty"`
	Storage     string   `json:"storage"`
	Stored      []string `json:"stored"`
	Terminating bool     `json:"terminating,omitempty"`
	// Objects is nil if they could not be read.
	Objects *int   `json:"objects"`
	Owner   string `json:"owner,omitempty"`
	Webhook Health `json:"webhook"`
	// Problem is why conversion fails, or why the objects could not be read.
	Problem string         `json:"problem,omitempty"`
	Clients []usage.Client `json:"clients"`
	// Dependents is what names just one version. With only one served, it is what names another.
	Dependents []dependents.Dependent `json:"dependents,omitempty"`
	Next       string                 `json:"next,omitempty"`
}

// Of reads a CRD's status. What cannot be read is told in Problem. The clients
// in managedFields cost a list of all objects, so they are gathered only if
// asked for or if the CRD has several versions.
func Of(ctx context.Context, c *kube.Client, crd *versions.CRD, withClients bool, traffic ...usage.Traffic) Status {
	s := Status{
		Name: crd.Name, Versions: versions.Names(crd), Served: append([]string{}, versions.Served(crd)...),
		Storage: versions.Storage(crd), Stored: append([]string{}, crd.Status.StoredVersions...),
		Terminating: versions.IsTerminating(crd), Owner: ownerOf(crd), Webhook: NoWebhook, Clients: []usage.Client{},
	}
	for _, v := range crd.Spec.Versions {
		if v.Deprecated {
			s.Deprecated = append(s.Deprecated, v.Name)
		}
	}
	if err := s.read(ctx, c, crd, withClients || len(s.Versions) > 1); err != nil && s.Problem == "" {
		s.Problem = err.Error()
	}
	for _, t := range traffic {
		s.Clients = append(s.Clients, t.Of(crd.Name)...)
	}
	slices.SortStableFunc(s.Clients, func(a, b usage.Client) int { return strings.Compare(a.Version, b.Version) })
	s.Next = s.nextStep()
	if fence.IsUp(crd) && !s.Terminating {
		s.Problem = cmp.Or(s.Problem, "a run has fenced it and not finished, so it refuses some writes")
		s.Next = "davit crd migrate " + s.Name
	}
	if len(migrate.Unfinished(crd)) > 0 && !s.Terminating {
		s.Problem, s.Next = "a run has converted some of its objects by rules, and has not finished", "run that command again"
	}
	return s
}

// With returns the status with the CRD's dependents. One that is stranded already comes before any other step.
func (s Status) With(crd *versions.CRD, all []dependents.Dependent) Status {
	s.Dependents = slices.DeleteFunc(all, func(d dependents.Dependent) bool {
		return len(s.Served) == 1 && !d.StrandedBy(crd) || len(d.Versions) > 1
	})
	for _, d := range s.Dependents {
		if d.StrandedBy(crd) && (d.Role == dependents.HelmRelease || d.Role == dependents.OwnerReference) && s.Problem == "" && len(s.Served) > 0 && !s.Terminating {
			s.Problem = fmt.Sprintf("the %s %s names %s, which is not served", d.Role, d.Name(), d.Versions[0])
			next := remedy.Davit("crd", "retire", s.Name, d.Versions[0], remedy.Repair, remedy.Backup.Is("FILE"))
			if d.Role == dependents.HelmRelease && slices.Contains(versions.ConvertedFrom(crd), d.Versions[0]) {
				next = next.With(remedy.Rules.Is("RULES"))
			}
			s.Next = next.String()
		}
	}
	return s
}

func (s *Status) read(ctx context.Context, c *kube.Client, crd *versions.CRD, withClients bool) error {
	brief, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if versions.HasWebhook(crd) {
		s.Webhook = Untested
		converted, err := objects.Probe(brief, c, crd, s.Served...)
		if _, refused := errors.AsType[*objects.ConversionError](err); refused || errors.Is(err, context.DeadlineExceeded) {
			s.Webhook, s.Problem = Failing, err.Error()
		} else if converted > 0 && len(s.Served) > 1 {
			s.Webhook = Healthy
		}
	}
	if apihelpers.IsCRDConditionFalse(crd, apiextensionsv1.Established) {
		return errors.New("it is not established, so the API server does not serve it")
	}
	count, err := objects.Count(brief, c, crd)
	if err != nil {
		return err
	}
	if s.Objects = &count; !withClients || count == 0 {
		return nil
	}
	writers, err := usage.Writers(ctx, c, crd)
	s.Clients = append(s.Clients, writers...)
	return err
}

func ownerOf(crd *versions.CRD) string {
	mark := release.MarkOf(crd)
	var installs []string
	for _, id := range mark.Owners {
		installs = append(installs, id.String())
	}
	switch {
	case len(installs) > 0:
		return "install " + strings.Join(installs, ", ")
	case mark.LeftBy != "":
		return "left by " + mark.LeftBy
	default:
		return strings.Join(migrate.Managers(crd), ", ")
	}
}

// RemovedButNamed returns, sorted, the versions that managedFields still name and the CRD no longer has.
func (s *Status) RemovedButNamed() []string {
	var removed []string
	for _, client := range s.Clients {
		if client.Source == usage.ManagedFields && !slices.Contains(s.Versions, client.Version) {
			removed = append(removed, client.Version)
		}
	}
	return slices.Compact(removed)
}

// nextStep gives the one thing to do first, or "" for a CRD at rest.
func (s *Status) nextStep() string {
	switch {
	case s.Terminating:
		return "davit crd delete " + s.Name
	case s.Webhook == Failing:
		return "bring the conversion webhook back"
	case len(s.Served) == 0:
		return "set served: true on " + s.Storage
	case len(s.Stored) > 1 || len(s.RemovedButNamed()) > 0:
		return "davit crd migrate " + s.Name
	}
	for _, name := range s.Versions {
		older := versions.Newest([]string{name, s.Storage}) == s.Storage
		if name != s.Storage && (older || slices.Contains(s.Deprecated, name)) {
			return fmt.Sprintf("davit crd retire %s %s", s.Name, name)
		}
	}
	if newest := versions.Newest(s.Served); newest != s.Storage {
		return remedy.Davit("crd", "migrate", s.Name, remedy.To.Is(newest)).String()
	}
	return ""
}

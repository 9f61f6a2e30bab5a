package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Plan is what restoring a backup would do.
type Plan struct {
	File     string       `json:"file"`
	CRDs     []*CRDPlan   `json:"crds"`
	Findings finding.List `json:"findings"`

	// Writes identifies what the restore would write, and what that would replace.
	Writes objects.Fingerprint `json:"-"`

	overwrite bool
	// strandsHelm means that Helm's saved records may name a version that is no longer served, so the repaired ones stay.
	strandsHelm bool
}

// CRDPlan counts the objects of one CRD, or of another resource, by what becomes of them.
type CRDPlan struct {
	Name string `json:"name"`
	// Included means that the backup has some objects of this resource, and no CRD for it.
	Included bool `json:"included,omitempty"`
	// CreateCRD is false for a CRD that exists. A restore never changes one.
	CreateCRD bool `json:"createCRD"`
	Create    int  `json:"create"`
	// Overwrite includes the objects that an interrupted restore left unfinished.
	Overwrite int `json:"overwrite"`
	Unchanged int `json:"unchanged"`
	Kept      int `json:"kept"`
	// Repoint counts those of the unchanged and the kept that refer to an owner which has gone.
	Repoint int `json:"repoint,omitempty"`

	// target is the CRD that takes the objects, and version the one they are written in.
	// Included objects have neither, and no judge.
	saved, target *versions.CRD
	version       string
	judge         *check.Judge
	keptExample   string
	view          string
}

// resourceOf returns where a saved object is written.
func (cp *CRDPlan) resourceOf(saved *unstructured.Unstructured) schema.GroupVersionResource {
	if cp.Included {
		return schema.ParseGroupResource(cp.Name).WithVersion(saved.GroupVersionKind().Version)
	}
	return versions.Resource(cp.target, cp.version)
}

// Empty reports whether the cluster already has all that the plan would restore.
func (p *Plan) Empty() bool {
	return !slices.ContainsFunc(p.CRDs, func(c *CRDPlan) bool { return c.CreateCRD || c.Create+c.Overwrite+c.Repoint > 0 })
}

// fate is what a restore does with one object.
type fate int

const (
	create fate = iota
	overwrite
	unchanged
	kept
)

// PlanRestore reads a whole backup and compares it with the cluster. Objects
// that exist and differ are replaced only if overwrite is set.
func PlanRestore(ctx context.Context, c *kube.Client, path string, overwrite bool) (*Plan, error) {
	p := &Plan{File: path, CRDs: []*CRDPlan{}, Findings: finding.List{}, overwrite: overwrite}
	// Nothing is asked of the cluster on the word of a damaged file.
	for e, err := range read(path) {
		switch {
		case err != nil:
			return nil, err
		case e.object == nil:
			p.CRDs = append(p.CRDs, &CRDPlan{Name: e.crd.Name, saved: e.crd})
		case e.crd == nil && p.of(e) == nil:
			p.CRDs = append(p.CRDs, &CRDPlan{Name: e.name(), Included: true})
		case e.isView:
			p.of(e).view = e.object.GroupVersionKind().Version
		}
	}
	if err := kube.Each(ctx, p.CRDs, func(ctx context.Context, cp *CRDPlan) error { return cp.aim(ctx, c) }); err != nil {
		return nil, err
	}
	p.strandsHelm = slices.ContainsFunc(p.CRDs, func(cp *CRDPlan) bool {
		return !cp.Included && slices.ContainsFunc(versions.Served(cp.saved), func(name string) bool { return !versions.Serves(cp.target, name) })
	})
	var mu sync.Mutex
	owners := newOwners(c, p)
	err := p.eachObject(ctx, func(ctx context.Context, cp *CRDPlan, object *unstructured.Unstructured) error {
		outcome, dangles := create, false
		var live *unstructured.Unstructured
		if !cp.CreateCRD {
			var err error
			if outcome, live, err = p.fateOf(ctx, c, cp, object); err == nil && (outcome == kept || outcome == unchanged) {
				_, _, dangles, err = owners.repaired(ctx, live)
			}
			if err != nil {
				return err
			}
		}
		mu.Lock()
		if dangles {
			cp.Repoint++
		}
		cp.count(outcome, objects.Name(object))
		err := p.noteWrite(outcome, object, live)
		mu.Unlock()
		if err != nil || outcome == kept || outcome == unchanged || cp.Included {
			return err
		}
		return cp.judge.Add(ctx, object)
	})
	if err != nil {
		return nil, err
	}
	for _, cp := range p.CRDs {
		p.Findings = append(p.Findings, cp.findings(p.strandsHelm)...)
		if cp.CreateCRD {
			err = errors.Join(err, p.Writes.Add(cp.saved))
		}
	}
	return p, err
}

// noteWrite leaves out the live object's status, which its controller may change at any time.
func (p *Plan) noteWrite(outcome fate, saved, live *unstructured.Unstructured) error {
	switch outcome {
	case create:
		return p.Writes.Add(saved)
	case overwrite:
		replaced := maps.Clone(live.Object)
		replaced["metadata"], replaced["status"] = []any{live.GetLabels(), live.GetAnnotations()}, nil
		return p.Writes.Add(saved, replaced)
	default:
		return nil
	}
}

func (p *Plan) of(e entry) *CRDPlan {
	if at := slices.IndexFunc(p.CRDs, func(cp *CRDPlan) bool { return cp.Name == e.name() }); at >= 0 {
		return p.CRDs[at]
	}
	return nil
}

func (p *Plan) eachObject(ctx context.Context, do func(context.Context, *CRDPlan, *unstructured.Unstructured) error) error {
	const workers = 16
	return objects.Each(ctx, read(p.File), workers, func(ctx context.Context, e entry) error {
		cp := p.of(e)
		if cp == nil {
			return fmt.Errorf("the backup %s changed while it was being read", p.File)
		}
		if e.object == nil || e.isView {
			return nil
		}
		return do(ctx, cp, e.object)
	})
}

// aim finds the CRD and version that take the objects, and a judge of whether they fit.
func (cp *CRDPlan) aim(ctx context.Context, c *kube.Client) error {
	if cp.Included {
		return nil
	}
	live, err := migrate.Get(ctx, c, cp.Name)
	switch {
	case apierrors.IsNotFound(err):
		cp.CreateCRD, live = true, cp.saved
	case err != nil:
		return err
	}
	cp.target, cp.version = live, versions.Readable(cp.saved)

	// The objects are judged as if they were stored in the one version saved.
	from := versions.WithStorage(versions.WithoutWebhook(cp.saved), cp.version)
	from.Status.StoredVersions = nil
	from.Spec.Versions = slices.DeleteFunc(from.Spec.Versions, func(v versions.Version) bool { return !v.Storage })
	to := live
	if !versions.Serves(live, cp.version) {
		to = versions.WithoutWebhook(versions.Without(live, cp.version))
		if cp.version = versions.Readable(live); cp.version == "" {
			return fmt.Errorf("restore into %s: %w", cp.Name, objects.ErrNotServed)
		}
		to = versions.WithStorage(to, cp.version)
	}
	cp.judge = check.NewJudge(from, to)
	return nil
}

// fateOf also returns the live object, if there is one.
func (p *Plan) fateOf(ctx context.Context, c *kube.Client, cp *CRDPlan, saved *unstructured.Unstructured) (fate, *unstructured.Unstructured, error) {
	live, err := get(ctx, c, cp.resourceOf(saved), saved.GetNamespace(), saved.GetName())
	switch {
	case err != nil:
		return kept, nil, fmt.Errorf("read %s: %w", describe(saved), err)
	case goneOrGoing(live):
		return create, live, nil
	case unfinished(live, saved):
		return overwrite, live, nil
	case sameContent(withoutAssigned(live), withoutAssigned(saved)):
		return unchanged, live, nil
	case p.overwrite && (!p.strandsHelm || !cp.Included || saved.GetLabels()["owner"] != "helm"):
		return overwrite, live, nil
	}
	return kept, live, nil
}

func sameContent(a, b *unstructured.Unstructured) bool {
	return maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations()) && objects.SameContent(a, b)
}

func (cp *CRDPlan) count(outcome fate, name string) {
	switch outcome {
	case create:
		cp.Create++
	case overwrite:
		cp.Overwrite++
	case unchanged:
		cp.Unchanged++
	case kept:
		if cp.Kept++; cp.keptExample == "" || name < cp.keptExample {
			cp.keptExample = name
		}
	}
}

// misfits returns what keeps the objects from being restored whole under the CRD.
func (cp *CRDPlan) misfits() finding.List {
	var found finding.List
	if !cp.CreateCRD {
		found = migrate.Terminating(cp.target)
	}
	for _, f := range cp.judge.Findings().Blocking() {
		if f.Code == check.FieldNotCarried {
			// The value is stored whole, and is no less safe for that than in the file alone.
			found = append(found, f.As(finding.Warning))
			continue
		}
		if f = f.WithFix("Put back the CRD that the backup was made under."); f.Code == check.ValueDropped || f.Code == check.ObjectInvalid {
			f = f.Or("Or restore what fits with %s.", f.Code.Allow(cp.Name))
		}
		found = append(found, f)
	}
	return found
}

func (cp *CRDPlan) findings(strandsHelm bool) finding.List {
	object := cp.Name
	var found finding.List
	if !cp.Included {
		object, found = release.CRDRef(cp.Name).String(), cp.misfits()
	}
	if cp.Kept > 0 {
		fix := "Add %s to replace them."
		if !cp.Included && !equality.Semantic.DeepEqual(cp.saved.Spec.Versions, cp.target.Spec.Versions) {
			fix += " If the CRD has lost any of their fields since the backup, put back the old CRD first."
		} else if cp.Included && strandsHelm {
			fix += " Helm's records are replaced only once the CRD serves their version again."
		}
		found = append(found, ObjectKept.On(object, "objects that differ from the backup are left as they are: %d, such as %s", cp.Kept, cp.keptExample).
			WithFix(fix, remedy.Overwrite))
	}
	if cp.saved != nil && versions.Readable(cp.saved) != cp.version && cp.Create+cp.Overwrite > 0 {
		saved := versions.Readable(cp.saved)
		found = append(found, RestoredUnconverted.On(object, "the objects were saved in %s, and are written in %s with their values as they are", saved, cp.version).
			WithFix("If a value means something else in %s, go back to a release that serves %s, restore, and upgrade with its rules.", cp.version, saved))
	}
	if cp.saved != nil && cp.Create+cp.Overwrite > 0 && slices.Contains(versions.ConvertedFrom(cp.target), cp.version) {
		found = append(found, RestoredUnconverted.On(object, "the objects were saved before rules converted the others from %s, and come back in the old form", cp.version).
			WithFix("Afterwards, migrate the CRD again with the same rules."))
	}
	if cp.view != "" {
		found = append(found, ViewNotRestored.On(object, "fields that only version %s has are in the backup, and cannot be stored in %s", cp.view, versions.Storage(cp.target)).
			WithFix(`They are in the file's "view" records.`))
	}
	return found
}

func describe(object *unstructured.Unstructured) string {
	return object.GetKind() + " " + objects.Name(object)
}

// restoringAnnotation marks an object until its status, owners and
// managedFields are back, so that a run after a killed one finishes it.
const restoringAnnotation = "davit.dev/restoring"

func unfinished(live metav1.Object, saved *unstructured.Unstructured) bool {
	uid, marked := live.GetAnnotations()[restoringAnnotation]
	return marked && uid == string(saved.GetUID())
}

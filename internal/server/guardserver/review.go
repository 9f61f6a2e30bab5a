package guardserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// The findings that only the guard gives.
var (
	StillChecking = finding.Define(finding.Definition{
		Code: "StillChecking", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "The guard needs longer to check a CRD's objects than the API server waits. It goes on, and answers the same request later.",
	})
	MigrationUnseen = finding.Define(finding.Definition{
		Code: "MigrationUnseen", Severity: finding.Warning,
		Meaning: "A version is taken out of a CRD's `storedVersions`, and the guard sees no sign that its objects were migrated.",
	})
)

func (s *server) review(ctx context.Context, request admission.Request) admission.Response {
	if request.Operation == admissionv1.Create {
		return admission.Denied("the probe has reached the guard")
	}
	live, next, err := decode(request)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	given, _ := consent.Of(live, time.Now())
	var found finding.List
	switch {
	case request.Operation == admissionv1.Delete:
		found = s.judgeDeletion(ctx, live)
	case request.SubResource != "":
		found = s.judgeTrimming(ctx, live, next)
	default:
		found, err = s.judgeUpdate(ctx, live, next, given)
	}
	if err != nil {
		found = finding.List{unjudged(ctx, live, err)}
	}
	mode := guard.Enforce
	if registered := s.registration.Load(); registered != nil {
		mode = registered.mode
	}
	v := decide(live.Name, found, given, mode)
	if void := consent.Void(live, time.Now()); void != "" && v.outcome == refused {
		v.message = "the consent on this CRD does not count: " + void + "\n" + v.message
	}
	s.outputs.record(ctx, request, live, v)
	return v.response()
}

// count waits out the moment after a change of a CRD in which a new version is not found yet.
func (s *server) count(ctx context.Context, crd *versions.CRD) (count int, err error) {
	err = kube.RetryIf(ctx, apierrors.IsNotFound, func() (err error) {
		count, err = objects.Count(ctx, s.client, crd)
		return err
	})
	return count, err
}

// decode returns the stored CRD, and what it is to become unless it is deleted.
func decode(request admission.Request) (live, next *versions.CRD, err error) {
	if request.Kind.Kind != "CustomResourceDefinition" || request.Kind.Version != "v1" {
		return nil, nil, fmt.Errorf("the guard reviews CustomResourceDefinitions of version v1, and this review is of %q", request.Kind.Kind)
	}
	// Side by side, since decoding a large schema is most of a review's time.
	var decoding errgroup.Group
	read := func(field string, raw []byte) *versions.CRD {
		crd := &versions.CRD{}
		decoding.Go(func() error {
			if err := json.Unmarshal(raw, crd); err != nil || versions.Storage(crd) == "" {
				return fmt.Errorf("the review's %s is not a CRD with a storage version", field)
			}
			return nil
		})
		return crd
	}
	if live = read("oldObject", request.OldObject.Raw); request.Operation != admissionv1.Delete {
		next = read("object", request.Object.Raw)
	}
	return live, next, decoding.Wait()
}

// unjudged is the finding for a request that has no verdict. A server's error may quote an object, so only the log has it.
func unjudged(ctx context.Context, crd *versions.CRD, err error) finding.Finding {
	object := release.CRDRef(crd.Name).String()
	if errors.Is(err, errStillChecking) {
		return StillChecking.On(object, "still checking the stored objects").WithFix("The check goes on. Send the same change again in a minute.")
	}
	if errors.Is(err, errBusy) {
		return StillChecking.On(object, "still checking the objects of other CRDs").WithFix("Send the same change again in a minute.")
	}
	klog.FromContext(ctx).Error(err, "Cannot read the objects", "crd", crd.Name)
	return unreadable(crd)
}

func unreadable(crd *versions.CRD) finding.Finding {
	f := check.ObjectsUnreadable.On(release.CRDRef(crd.Name).String(), "the objects cannot be listed, so they can be neither checked nor saved")
	if versions.Readable(crd) == "" {
		return f.WithFix("Set served: true on %s first.", versions.Storage(crd))
	}
	return f.WithFix("To see why: %s", remedy.Run("kubectl", "get", crd.Name, "-A"))
}

func (s *server) judgeUpdate(ctx context.Context, live, next *versions.CRD, given consent.Consent) (finding.List, error) {
	// A fence is davit's own passing rule, and no change to what is stored.
	live, next = fence.Without(live), fence.Without(next)
	if !migrate.ReadsObjects(live, next) {
		return migrate.ScanForeign(ctx, s.client, live, next)
	}
	return s.scans.verdict(ctx, live, next, func(found finding.List) bool { return len(refusals(found, given)) > 0 })
}

// judgeTrimming takes it as the sign of a migration that every object was written after the CRD last was.
func (s *server) judgeTrimming(ctx context.Context, live, next *versions.CRD) finding.List {
	if count, err := s.count(ctx, live); count == 0 && err == nil {
		return nil
	}
	trimmed := slices.DeleteFunc(versions.Stored(live), func(name string) bool { return slices.Contains(next.Status.StoredVersions, name) })
	undo := remedy.Run("kubectl", "patch", "crd", live.Name, "--subresource=status", "--type=merge", "-p",
		fmt.Sprintf(`{"status":{"storedVersions":["%s"]}}`, strings.Join(live.Status.StoredVersions, `","`)))
	for stored, err := range objects.AllMeta(ctx, s.client, live) {
		who := "an object"
		if err == nil {
			if order, err := resourceversion.CompareResourceVersion(stored.ResourceVersion, live.ResourceVersion); err == nil && order > 0 {
				continue
			}
			who = live.Spec.Names.Kind + " " + objects.Name(stored)
		}
		return finding.List{MigrationUnseen.On(release.CRDRef(live.Name).String(),
			"%s may still be stored in %s, and nothing can be listed once that version is removed", who, prose.Some(trimmed, 3)).
			Discreetly("objects may still be stored in %s", prose.Some(trimmed, 3)).
			WithFix("Before you remove it, run: %s && %s", undo, remedy.Davit("crd", "migrate", live.Name))}
	}
	return nil
}

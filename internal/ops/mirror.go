package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio"
	"github.com/davit-k8s/davit/internal/mirror"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/relocate"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// MirrorRequest says what to copy, and where to.
type MirrorRequest struct {
	// Sources are each a Source's Location, or PACKAGE@VERSION. Source has all else about them.
	Sources []string
	Source  Source
	// Images are copied too, and Skipped is the images, hosts and repositories to leave out.
	Images, Skipped []string
	// Istio is a version of Istio to copy, and IstioFiles decides its images.
	Istio      string
	IstioFiles []string
	// FromArchive, if it is set, is copied whole in place of all the above.
	FromArchive string

	// To is a registry's HOST[/PATH], and ToArchive a file. Only a dry run may have neither.
	To, ToArchive string
	// Out is the folder for the settings, which give rewritten pods PullSecrets.
	Out         string
	PullSecrets []string
	Waivers     finding.Waivers
	DryRun      bool
}

// Mirror copies what installs need, and skips what is there already. It returns a *finding.Refusal if findings block.
func (c *Client) Mirror(ctx context.Context, r MirrorRequest) (*Mirrored, error) {
	settings := mirror.Settings{RegistryCA: c.config.Pull.settings.RegistryCA, ImagePullSecrets: r.PullSecrets}
	if r.To = strings.TrimSuffix(fetch.TrimScheme(r.To), "/"); r.To != "" && !relocate.IsPrefix(r.To) {
		return nil, RequestError{fmt.Errorf("the destination is a registry's HOST or HOST/PATH, such as registry.example.com/mirror, not %q", r.To)}
	}
	if err := (mirror.Settings{ImagePullSecrets: r.PullSecrets}).Check(); err != nil {
		return nil, RequestError{err}
	}
	if _, err := mirror.SettingsIn(r.Out); err != nil && r.To != "" {
		return nil, remedy.Add(err, "Fix the file, or choose another folder with %s", remedy.Out)
	}
	result := &Mirrored{DryRun: r.DryRun}
	cargo, err := c.gather(ctx, r, result)
	if err != nil {
		return nil, err
	}
	defer cargo.Close()

	direct := c.fetchOptions()
	direct.Mirrors, direct.Policy, direct.Progress = nil, nil, nil
	registry := &mirror.Registry{Prefix: r.To, Fetcher: fetch.New(direct)}
	if r.To != "" {
		stranded, err := registry.Strands(ctx, cargo)
		if err != nil {
			return nil, err
		}
		result.Findings = append(result.Findings, stranded...)
	}
	if result.Findings = waive(result.Findings, r.Waivers).Sorted(); result.Findings.Err() != nil {
		return nil, &finding.Refusal{Findings: result.Findings}
	}
	switch result.list(cargo, registry); {
	case r.DryRun:
	case r.ToArchive != "":
		result.Files = []string{r.ToArchive}
		err = c.reportCopy(result, func(p *mirror.Progress) error { return cargo.WriteArchive(ctx, r.ToArchive, p) })
	default:
		if err = c.reportCopy(result, func(p *mirror.Progress) error { return registry.Load(ctx, cargo, p) }); err == nil {
			result.Files, err = registry.WriteFiles(cargo, r.Out, settings)
		}
	}
	return result, err
}

// gather works out the cargo, and notes in the result what it found and left out.
func (c *Client) gather(ctx context.Context, r MirrorRequest, result *Mirrored) (*mirror.Cargo, error) {
	if r.FromArchive != "" {
		return mirror.OpenArchive(ctx, r.FromArchive)
	}
	// A mirror that was brought up to date from itself would never change.
	options := c.fetchOptions()
	isDestination := func(repository string) bool { return r.To != "" && relocate.Under(repository, r.To) }
	options.Mirrors = slices.DeleteFunc(slices.Clone(options.Mirrors), func(m relocate.Mirror) bool { return isDestination(m.Target) })
	if isDestination(options.Downloads) {
		options.Downloads = ""
	}
	selection := mirror.NewSelection(c.offlineLoader(), options)
	if err := c.selectSources(ctx, selection, r); err != nil {
		return nil, err
	}
	result.Findings = selection.Findings
	if err := result.Findings.Waive(r.Waivers, false).Err(); err != nil {
		return nil, err
	}
	selection.AddImages(r.Images...)
	result.Skipped = selection.Exclude(r.skips)
	return selection.Gather(ctx)
}

func (c *Client) selectSources(ctx context.Context, selection *mirror.Selection, r MirrorRequest) (err error) {
	var req source.Request
	for _, arg := range r.Sources {
		s := r.Source
		s.Location = arg
		if pkg, version, ok := strings.Cut(arg, "@"); ok && !strings.ContainsAny(pkg, `/\:`) && fetch.KindOf(arg) == fetch.Name {
			s.Location, s.Version = pkg, version
		}
		if req, err = s.readingRequest(); err != nil {
			return err
		}
		if err := selection.Add(ctx, req); err != nil {
			return err
		}
	}
	if r.Istio != "" {
		if err := c.selectIstio(ctx, selection, r.Istio, r.IstioFiles); err != nil {
			return err
		}
	}
	return selection.Complete(ctx, req)
}

func (r MirrorRequest) skips(image string) bool {
	ref, err := name.ParseReference(image)
	return slices.ContainsFunc(r.Skipped, func(skipped string) bool {
		skipped = fetch.TrimScheme(skipped)
		return skipped == image || err == nil && relocate.Under(ref.Context().Name(), skipped)
	})
}

// selectIstio adds a release of Istio, and the images of one installation: the
// files', or with none those of both the sidecar and the ambient mode.
func (c *Client) selectIstio(ctx context.Context, selection *mirror.Selection, version string, files []string) error {
	requests := []IstioRequest{{Files: files}}
	if len(files) == 0 {
		requests = append(requests, IstioRequest{Set: []Assignment{{Option: remedy.Set, Text: "profile=ambient"}}})
	}
	installer := c.istioInstaller()
	installer.Charts.Fetcher = selection.Fetcher()
	for _, r := range requests {
		// The warnings of reading are for the install to give.
		request, _, err := c.readIstio(r)
		if err != nil {
			return err
		}
		setup, err := installer.Configure(ctx, request, istio.Source{Version: version})
		if err != nil {
			return err
		}
		objects, err := renderIstio(ctx, setup)
		if err != nil {
			return err
		}
		selection.AddRelease(&release.Release{Components: []release.Component{{Objects: release.ObjectsOf(objects...)}}})
	}
	return nil
}

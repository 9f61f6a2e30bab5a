package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/door/adopt"
	"github.com/davit-k8s/davit/internal/door/olminstall"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/sandbox"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

func (a *app) olmInstallCommand() *cobra.Command {
	var f olmFlags
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade the controller, the package server and OLM's APIs",
		Long: `Install OLM's CRDs, davit's controller and package server, the namespaces olm and
operators with their OperatorGroups, and the catalog of OperatorHub.io. Run it
again, with all the flags that you want, to upgrade or to change a setting.`,
		Example: `  davit olm install

  # With no published image and no Docker: make one from this binary
  davit olm install --push-image registry.example.com/tools/davit:dev

  # With no way to the internet
  davit olm install --image registry.example.com/tools/davit:v1 --no-default-catalog \
    --mirror-settings davit-mirror/settings.yaml --pull-secret config.json --signature-policy cosign.pub`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := f.options(&a.pull)
			if err != nil {
				return err
			}
			return a.change(&flags, func(c *changer) error { return c.installOLM(cmd.Context(), &f, options) })
		},
	}
	f.add(cmd.Flags())
	f.addPush(cmd.Flags())
	flags.addForInstall(cmd)
	return cmd
}

var errSandboxHasNoPods = errors.New("a sandbox runs no container, so the controller's pods would never serve\n" +
	"Pass --no-controller and run the controller yourself, or start a sandbox that has one: davit sandbox up --olm")

func (c *changer) installOLM(ctx context.Context, f *olmFlags, options olminstall.Options) error {
	if found, err := adopt.Guard(ctx, c.client); err != nil || found != nil {
		return cmp.Or(err, found.Err())
	}
	if waits := !f.noController && !c.flags.dryRun && !c.flags.noWait; waits && sandbox.Is(ctx, c.client.Metadata) {
		return errSandboxHasNoPods
	}
	rel, err := c.ownRelease(ctx, f, options)
	if err != nil {
		return err
	}
	return c.carryOut(ctx, func() (*engine.Change, error) { return c.planOLM(ctx, rel) })
}

// planOLM plans a second time, with the finding, if the command leaves out flags of the last revision.
func (c *changer) planOLM(ctx context.Context, rel *release.Release) (*engine.Change, error) {
	change, err := c.engine.Plan(ctx, c.flags.engineRequest(nil), rel)
	if err != nil {
		return nil, err
	}
	last := plan.Baseline(change.Plans[0].Record)
	if !change.Writes() || last == nil || last.Info.Origin.Format != release.FormatOLM {
		return change, nil
	}
	before, err := c.engine.Release(ctx, rel.ID, last)
	if err != nil {
		return nil, err
	}
	dropped, err := olminstall.CheckDropped(before, rel)
	if err != nil || dropped == nil {
		return change, err
	}
	return c.engine.Plan(ctx, c.flags.engineRequest(dropped), rel)
}

// ownRelease renders davit's OLM. An image that it needs is pushed by beforeApply.
func (c *changer) ownRelease(ctx context.Context, f *olmFlags, options olminstall.Options) (*release.Release, error) {
	if f.pushImage != "" {
		image, err := c.ownImage(ctx, f.binary, &options)
		if err != nil {
			return nil, err
		}
		digest, err := image.Digest()
		if err != nil {
			return nil, err
		}
		options.Image = fetch.Pinned(f.pushImage, digest.String())
		c.beforeApply = func() error {
			c.log.Printf("Pushing %s\n", f.pushImage)
			_, err := c.fetcher().Push(ctx, f.pushImage, image)
			return err
		}
	}
	return olminstall.Release(options)
}

// ownImage builds the image, and gives the options its version and architecture.
func (c *changer) ownImage(ctx context.Context, file string, options *olminstall.Options) (_ v1.Image, err error) {
	if file == "" {
		if file, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	binary, err := olminstall.ReadBinary(file)
	if err != nil {
		return nil, err
	}
	nodes, err := c.client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, metav1.ListOptions{LabelSelector: corev1.LabelArchStable})
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	var architectures []string
	for _, node := range nodes.Items {
		architectures = append(architectures, node.Labels[corev1.LabelArchStable])
	}
	if slices.Sort(architectures); len(architectures) > 0 && !slices.Contains(architectures, binary.Architecture) {
		return nil, fmt.Errorf("%s is built for %s, and the nodes are %s\nPass a build for them with --binary",
			file, binary.Architecture, strings.Join(slices.Compact(architectures), " and "))
	}
	options.Version, options.Architecture = binary.Version, binary.Architecture
	c.log.Printf("Making an image of %s\n", file)
	return binary.Image()
}

func (a *app) olmManifestsCommand() *cobra.Command {
	var f olmFlags
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print what olm install would apply",
		Long: `Print the objects of "davit olm install" as a YAML stream, for kubectl or for Git.
It needs no cluster, and the same flags give the same output.`,
		Example: "  davit olm manifests --image registry.example.com/tools/davit:v1 > olm.yaml",
		Args:    exactArgs(),
		RunE: func(*cobra.Command, []string) error {
			options, err := f.options(&a.pull)
			if err != nil {
				return err
			}
			rel, err := olminstall.Release(options)
			if err != nil {
				return err
			}
			var objects []*unstructured.Unstructured
			for _, namespace := range rel.Namespaces {
				objects = append(objects, &unstructured.Unstructured{Object: map[string]any{
					"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": namespace.Name},
				}})
			}
			return a.printObjects(append(objects, objectsOf(a.pull.settings.Rules().Release(rel), false)...))
		},
	}
	f.add(cmd.Flags())
	return cmd
}

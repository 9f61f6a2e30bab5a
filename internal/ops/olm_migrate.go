package ops

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/convert"
	"github.com/davit-k8s/davit/internal/olm/migrate"
	"github.com/davit-k8s/davit/internal/release"
)

// PlanOLMMigration plans to move a running operator from a Subscription to a ClusterExtension, or with toV0 back.
// The zero ID stands for every one in the cluster.
func (c *Cluster) PlanOLMMigration(ctx context.Context, id release.ID, toV0 bool, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (_ *Plan, err error) {
		var planned *migrate.Plan
		if toV0 {
			planned, err = migrate.ToV0(ctx, c.kube, id.Name)
		} else {
			planned, err = migrate.ToV1(ctx, c.kube, id)
		}
		if err != nil {
			return nil, err
		}
		return c.planProcedure(procedure{
			changes: rowsOf(planned.Steps), findings: planned.Findings, identity: planned.Steps,
			run: func(ctx context.Context, _ *backup.Saved) (finding.List, error) {
				return nil, planned.Steps.Run(ctx, c.beginStep)
			},
		}, o), nil
	})
}

// ConvertOLM returns the objects of some files, with OLM v0's rewritten for v1, or a *finding.Refusal. namespace is for those that have none.
func (c *Client) ConvertOLM(ctx context.Context, locations []string, namespace string, waivers finding.Waivers) (*Manifests, error) {
	var objects []*unstructured.Unstructured
	for _, location := range locations {
		files, err := c.fetcher.Open(ctx, location)
		if err != nil {
			return nil, err
		}
		data, err := files.Bytes()
		if err != nil {
			return nil, err
		}
		more, err := convert.Read(location, data)
		if err != nil {
			return nil, err
		}
		objects = append(objects, more...)
	}
	converted, found, err := convert.Objects(objects, namespace)
	if err != nil {
		return nil, err
	}
	if found = waive(found, waivers); found.Err() != nil {
		return nil, &finding.Refusal{Findings: found}
	}
	return &Manifests{Objects: converted, Findings: found}, nil
}

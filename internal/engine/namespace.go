package engine

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/release"
)

// OthersIn names what an install's namespace contains that is neither the install's nor made again by Kubernetes, and what cannot be seen.
func (e *Engine) OthersIn(ctx context.Context, id release.ID) ([]string, error) {
	graph, err := observe.Graph(ctx, e.client, effect.Scope{Namespace: id.Namespace, Breadth: effect.Saved})
	if err != nil {
		return nil, err
	}
	others := slices.Concat(graph.Unseen, graph.Broken)
	for _, object := range graph.Objects {
		if object.Namespace == id.Namespace && !object.IsDisposable() && !slices.Equal(object.OwnerInstalls, []release.ID{id}) {
			others = append(others, object.String())
		}
	}
	slices.Sort(others)
	return others, nil
}

package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Digest identifies what a list of plans does. It is the same for the same
// inputs and cluster, whatever keys and passwords each run would generate.
// It covers the values that the plans replace or delete, so that a review does not agree to the loss of a later edit.
func Digest(plans []*Plan) string {
	sum := sha256.New()
	for _, p := range plans {
		content := p.Content.Digest
		if p.Release != nil && p.Release.Fingerprint != "" {
			content = p.Release.Fingerprint
		}
		fmt.Fprintln(sum, p.Install, p.Operation, p.From, p.To, p.Revision, content)
		for _, c := range p.Changes {
			fmt.Fprintln(sum, c.Action, c.Group, c.Ref)
			if c.Effect != nil && c.Effect.Pods+len(c.Effect.Objects) > 0 {
				fmt.Fprintln(sum, c.Effect.Pods, c.Effect.Objects)
			}
			for _, d := range c.Diff {
				fmt.Fprintln(sum, d.Path, d.From)
			}
			fmt.Fprintln(sum, contentAtStake(c, p.Live[c.Ref]))
		}
	}
	return "sha256:" + hex.EncodeToString(sum.Sum(nil))
}

// contentAtStake identifies what a change destroys and its diff does not show: an object that is deleted, or values that are hidden.
// The UID keeps a digest that is published from being used to guess those.
func contentAtStake(c Change, live *unstructured.Unstructured) []any {
	deleted := c.Action == Delete || c.Action == Replace
	hidden := c.Conceals || c.IsCore("Secret") && len(c.Diff) > 0
	if live == nil || !deleted && !hidden {
		return nil
	}
	return []any{live.GetUID(), live.GetGeneration(), live.Object["data"], live.Object["binaryData"]}
}

package chart

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// noteRecipes records what else goes into each hash of a generated value, such as a user's name. A rollback
// renders nothing, so this is how it knows whether the present hash is right for an earlier revision.
func (g *generation) noteRecipes(ctx context.Context, result *settled) {
	if !slices.ContainsFunc(result.generated, isHashed) {
		return
	}
	constant, err := g.firstInstall().render(ctx, constantResult)
	if err != nil {
		// A chart that chokes on constants has no recipes.
		return
	}
	rendered, constants := result.documentsByRef(), constant.documentsByRef()
	for _, draw := range result.generated {
		for n, at := range draw.Places {
			i, has := rendered[at.Object]
			k, hasConstant := constants[at.Object]
			if !isHashed(draw) || !has || !hasConstant {
				continue
			}
			if made := slices.IndexFunc(constant.calls, func(c *call) bool { return g.past.siteOf(c) == draw.Site && c.subject == draw.Subject }); draw.Follows && made >= 0 {
				draw.Places[n].Recipe = constant.calls[made].argsHash()
			} else if text, found := generated.Counterpart(result.fieldsOf(i)[at.Path].Text, constant.fieldsOf(k)[at.Path].Text, at, draw, result.generated); at.Derived && found {
				draw.Places[n].Recipe = generated.Hash(text)
			}
		}
	}
}

// isHashed reports whether a draw is a hash of another, or stands somewhere as it is and elsewhere as a hash.
func isHashed(draw release.GeneratedValue) bool {
	derived := func(at release.Place) bool { return at.Derived }
	return draw.Follows && (draw.Function == "bcrypt" || draw.Function == "encryptAES") ||
		slices.Contains(textFuncs, draw.Function) && slices.ContainsFunc(draw.Places, derived) && len(slices.DeleteFunc(slices.Clone(draw.Places), derived)) > 0
}

func constantResult(*call) (string, error) { return "", nil }

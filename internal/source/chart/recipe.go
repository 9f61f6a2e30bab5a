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
	for _, gen := range result.generated {
		for n, at := range gen.Places {
			i, has := rendered[at.Object]
			k, hasConstant := constants[at.Object]
			if !isHashed(gen) || !has || !hasConstant {
				continue
			}
			if made := slices.IndexFunc(constant.calls, func(c *call) bool { return g.past.siteOf(c) == gen.Site && c.subject == gen.Subject }); gen.Follows && made >= 0 {
				gen.Places[n].Recipe = constant.calls[made].argsHash()
			} else if text, found := generated.Counterpart(result.fieldsOf(i)[at.Path].Text, constant.fieldsOf(k)[at.Path].Text, at, gen, result.generated); at.Derived && found {
				gen.Places[n].Recipe = generated.Hash(text)
			}
		}
	}
}

// isHashed reports whether a generated value is a hash of another, or stands somewhere as it is and elsewhere as a hash.
func isHashed(gen release.GeneratedValue) bool {
	derived := func(at release.Place) bool { return at.Derived }
	return gen.Follows && (gen.Function == "bcrypt" || gen.Function == "encryptAES") ||
		slices.Contains(textFuncs, gen.Function) && slices.ContainsFunc(gen.Places, derived) && len(slices.DeleteFunc(slices.Clone(gen.Places), derived)) > 0
}

func constantResult(*call) (string, error) { return "", nil }

package doctor

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/release"
)

// readGuard says nothing of a lack of rights, which the list of webhooks has met too.
func (r *reader) readGuard(ctx context.Context) {
	var err error
	if r.guard, err = guard.Inspect(ctx, r.client); err != nil && !errors.Is(err, guard.ErrNotInstalled) && !apierrors.IsForbidden(err) {
		r.miss("the guard", err)
	}
}

func (e *exam) checkGuard() {
	if e.guard == nil {
		return
	}
	for _, found := range e.guard.Findings() {
		f := e.report(found.Code, e.guard.Object, "", "%s", found.Cause).look(command("davit", "guard", "status"))
		f.Remedy = found.Remedy
		if b := e.backends[release.ID{Namespace: guard.Name, Name: guard.Name}]; found.Code == guard.Down && b.down() {
			f.afterBackend(b)
		}
	}
}

// guardIsDown reports whether a webhook configuration is the guard's, and has a finding of its own.
func (e *exam) guardIsDown(configuration release.Ref) bool {
	return e.guard != nil && e.guard.Object == configuration && e.guard.Findings().Has(guard.Down)
}

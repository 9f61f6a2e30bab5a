package ops

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

// Installed is what a resolution must consider, on the command line and in the controller.
type Installed struct {
	// Staying is the installs that are not on their way out.
	Staying []release.Info
	// Records is all that can be read, whatever their state.
	Records map[release.ID]*record.Record
}

// Provides reports whether a CRD that is served meets a dependency in a namespace. It does not if an uninstall
// left it behind, or if its installs all run nothing for that namespace. An owner that is unknown, such as
// one whose record is in another namespace, is taken at its word.
func (i Installed) Provides(crd metav1.Object, namespace string) bool {
	mark := release.MarkOf(crd)
	if len(mark.Owners) == 0 {
		return mark.LeftBy == ""
	}
	return slices.ContainsFunc(mark.Owners, func(id release.ID) bool {
		if at := slices.IndexFunc(i.Staying, func(info release.Info) bool { return info.ID == id }); at >= 0 {
			return i.Staying[at].Operates(namespace)
		}
		return i.Records[id] == nil
	})
}

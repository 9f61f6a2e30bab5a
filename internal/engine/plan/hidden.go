package plan

import (
	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/release"
)

// hiddenByNewVersion returns the values that an object would lose by being written in a version which only this run's CRD
// brings, so that the server cannot be asked. What the version in which it was read loses is for the CRD's own checks.
func (d *Draft) hiddenByNewVersion(o *object) Hidden {
	if !o.RetriesRefusal || o.write.After == nil || o.live.GetAPIVersion() == o.Manifest.GetAPIVersion() {
		return Hidden{}
	}
	definition := d.find(release.CRDRef(d.target.coming[o.Manifest.GroupVersionKind()].crd))
	if definition == nil || definition.crd == nil {
		return Hidden{}
	}
	next, from := definition.crd.Next, o.live.GroupVersionKind().Version
	if version := versions.Find(next, from); version == nil || !version.Served || versions.HasWebhook(next) {
		return Hidden{}
	}
	view := check.Pruned(next, from, o.live)
	lost := o.Owners(check.Pruned(next, o.Resource.Version, view)).HiddenIn(view, check.Defaulter(next, from))
	if len(lost) == 0 {
		return Hidden{}
	}
	return Hidden{Fields: lost, Version: from}
}

package apply

import (
	"slices"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// concealed returns what an object's conditions, pods or events say, without the passwords that they may quote.
func (r *Run) concealed(about release.Ref, lines ...string) []string {
	hide, safe := fields.Quoting(r.known(about), r.passwords()), slices.Clone(lines)
	for i, line := range safe {
		safe[i] = hide(line)
	}
	return safe
}

func (r *Run) concealedLogs(of release.Ref, logs []progress.Log) []progress.Log {
	for i := range logs {
		logs[i].Text = r.concealed(of, logs[i].Text)[0]
	}
	return logs
}

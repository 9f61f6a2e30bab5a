package edit

import (
	"errors"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/davit-k8s/davit/internal/manifest"
)

// maxRounds ends edits that never arrive.
const maxRounds = 500

var errShared = errors.New("a value that must change is shared by an anchor, and its uses cannot all change alike")

// Set edits the document until it says value. After an error the text is of no use.
func (d *Document) Set(value any) error {
	for seen := map[string]bool{}; len(seen) < maxRounds; seen[d.text] = true {
		if err := d.commit(); err != nil {
			return err
		}
		have, err := d.Value()
		switch {
		case err != nil || d.root == nil:
			return errUnsafe
		case manifest.Equal(have, value):
			return d.keepComments(value)
		case seen[d.text]:
			return errShared
		}
		d.approach(slot{node: d.root}, have, value)
	}
	return errUnsafe
}

// approach asks for edits that bring one value nearer to another. An alias is edited at its anchor.
func (d *Document) approach(s slot, have, want any) {
	if manifest.Equal(have, want) {
		return
	}
	haveFields, wasMap := have.(map[string]any)
	wantFields, isMap := want.(map[string]any)
	haveItems, wasList := have.([]any)
	wantItems, isList := want.([]any)
	switch {
	case wasMap && isMap && len(haveFields) > 0:
		d.approachFields(resolved(s.node), haveFields, wantFields)
	case wasList && isList && len(haveItems) > 0:
		d.approachItems(resolved(s.node), haveItems, wantItems)
	case s.node.Alias == nil || len(d.pending) == 0:
		// An alias waits a round, in case its anchor is being given the same value.
		d.replace(s, want)
	}
}

func (d *Document) approachFields(mapping *yaml.Node, have, want map[string]any) {
	added := false
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if child, found := childOf(mapping, key); found {
			d.approach(child, have[key], want[key])
		} else {
			d.add(mapping, key, want[key])
			added = true
		}
	}
	// Keys go after the new ones have come, and one at a time, so that the mapping keeps its style.
	for _, key := range slices.Sorted(maps.Keys(have)) {
		if _, stays := want[key]; !stays && !added {
			child, _ := childOf(mapping, key)
			d.remove(child)
			return
		}
	}
}

func (d *Document) approachItems(list *yaml.Node, have, want []any) {
	same := 0
	for same < min(len(have), len(want)) && manifest.Equal(have[same], want[same]) {
		same++
	}
	switch more, slots := len(want)-len(have), slotsOf(list); {
	case more < 0:
		d.remove(slots[firstExtra(have, want)])
	case more > 0 && manifest.Equal(have[same:], want[same+more:]):
		d.addItems(list, same, want[same:same+more])
	case more > 0:
		at := firstExtra(want, have)
		if at == len(have) {
			d.addItems(list, at, want[at:])
		} else {
			d.addItems(list, at, want[at:at+1])
		}
	default:
		for i, s := range slots {
			d.approach(s, have[i], want[i])
		}
	}
}

package values

import (
	"maps"
	"slices"
)

// maxFiles bounds the files that a Ledger tells apart. A pipeline may give each run's file a new name.
const maxFiles = 20

// File is the identity of a values file. The zero File is none: the values came from flags.
type File struct {
	// Name is as it was typed, and Path is absolute. Either one identifies the file, since
	// a pipeline's checkout moves between runs and a person's working directory does too.
	Name string `json:"name,omitempty"`
	Path string `json:"path,omitempty"`
}

// Unnamed is a file that cannot be recognised again, such as a pipe.
var Unnamed = File{Name: "-"}

func (f File) named() bool { return f != File{} && f != Unnamed }

func (f File) is(other File) bool {
	return f.named() && (f.Name == other.Name || f.Path != "" && f.Path == other.Path)
}

// Entry is what one file, or one run's flags, gave.
type Entry struct {
	File
	Values *Tree `json:"values"`
}

// Ledger keeps an install's values apart by the file that gave them, the weakest first,
// so that a file can replace what it gave before. It is stored.
type Ledger []Entry

// Tree merges the entries.
func (l Ledger) Tree() *Tree {
	tree := New()
	for _, entry := range l {
		tree.Add(Layer{Origin: Origin{Layer: "recorded", File: entry.Name}, Values: entry.Values.root})
	}
	return tree
}

// HasFiles reports whether any value came from a file.
func (l Ledger) HasFiles() bool {
	return slices.ContainsFunc(l, func(e Entry) bool { return e.File != File{} })
}

// Has reports whether a file has given values.
func (l Ledger) Has(file File) bool {
	return slices.ContainsFunc(l, func(e Entry) bool { return file.is(e.File) })
}

// Without returns the ledger less what a file gave.
func (l Ledger) Without(file File) Ledger {
	return slices.DeleteFunc(slices.Clone(l), func(e Entry) bool { return file.is(e.File) })
}

// WithFile puts a file's values on top. The file takes their keys over from earlier flags, which
// nobody could take back later. What other files gave stays underneath.
func (l Ledger) WithFile(file File, given *Tree) Ledger {
	next := l.strip(func(e Entry) bool { return !e.named() }, func(fields map[string]any) { deleteShadowed(fields, given.root) })
	if !given.Empty() {
		next = append(next, Entry{File: file, Values: &Tree{root: given.Map()}})
	}
	files := 0
	for i := range slices.Backward(next) {
		if next[i].named() {
			if files++; files > maxFiles {
				next[i].File = Unnamed
			}
		}
	}
	return next
}

// WithFlags puts assignments on top, given the tree that they have been applied to.
// A list counts as one value, so a flag that edits an element takes the whole list over.
func (l Ledger) WithFlags(assignments []Assignment, applied *Tree) Ledger {
	var paths []Path
	set := New()
	for _, a := range assignments {
		path := a.Path
		if i := slices.IndexFunc(path, func(step Step) bool { return step.Kind != Key }); i >= 0 {
			path = path[:i]
		}
		// A later flag may have replaced what leads to the path.
		if value, found := applied.Get(path); found {
			for _, step := range slices.Backward(path[1:]) {
				value = map[string]any{step.Name: value}
			}
			set.root, paths = Merge(set.root, map[string]any{path[0].Name: value}), append(paths, path)
		}
	}
	if set.Empty() {
		return l
	}
	next := l.strip(func(Entry) bool { return true }, func(fields map[string]any) {
		for _, path := range paths {
			deletePath(fields, path)
		}
	})
	return append(next, Entry{Values: set})
}

// strip edits copies of the chosen entries, and leaves out those with nothing left.
func (l Ledger) strip(chosen func(Entry) bool, edit func(map[string]any)) Ledger {
	var next Ledger
	for _, entry := range l {
		if chosen(entry) {
			entry.Values = &Tree{root: entry.Values.Map()}
			edit(entry.Values.root)
		}
		if !entry.Values.Empty() {
			next = append(next, entry)
		}
	}
	return next
}

// deleteShadowed removes from fields what merging over onto it would replace.
func deleteShadowed(fields, over map[string]any) {
	maps.DeleteFunc(fields, func(key string, value any) bool {
		other, set := over[key]
		below, isMap := value.(map[string]any)
		if above, overIsMap := other.(map[string]any); overIsMap {
			// A null or a scalar stays: it is what empties the maps of earlier entries.
			deleteShadowed(below, above)
			return isMap && len(below) == 0
		}
		return set
	})
}

// deletePath removes the value at a path of keys, and the maps that this leaves empty.
func deletePath(fields map[string]any, path Path) {
	key := path[0].Name
	if len(path) > 1 {
		below, isMap := fields[key].(map[string]any)
		if !isMap {
			return
		}
		if deletePath(below, path[1:]); len(below) > 0 {
			return
		}
	}
	delete(fields, key)
}

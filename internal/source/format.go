package source

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/chart"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// format is one kind of content that a location can contain.
type format struct {
	name release.Format
	// takes is the options that mean something to it, with Values for Set too. Others get a warning.
	takes []remedy.Option
	// is reports whether the content is of this format.
	is func(*fetch.Files) bool
	// render reads job.files. The caller fills in the root Release's Inputs and
	// its Origin's Format, Location and Digest, and applies the CRD flags.
	render func(*Loader, context.Context, *job) (*Result, error)
}

// detect returns the format of files, and the folder in them that has it.
// Whatever is nothing else is plain manifests.
func detect(files *fetch.Files) (format, *fetch.Files) {
	formats := []format{
		{
			name:   release.FormatStack,
			takes:  []remedy.Option{remedy.Values, remedy.Profile, remedy.Catalog, remedy.Certs},
			is:     func(files *fetch.Files) bool { return stackFile(files) != "" },
			render: (*Loader).loadStack,
		},
		{
			name:   release.FormatChart,
			takes:  []remedy.Option{remedy.Values, remedy.Version},
			is:     func(files *fetch.Files) bool { return files.File == "" && chart.Is(files.FS) },
			render: (*Loader).loadChart,
		},
		{
			name:   release.FormatBundle,
			takes:  []remedy.Option{remedy.Values, remedy.Catalog, remedy.Watch, remedy.Certs},
			is:     func(files *fetch.Files) bool { return bundle.Detect(files.FS) },
			render: (*Loader).loadBundle,
		},
		{name: release.FormatKustomize, is: isKustomization, render: (*Loader).loadKustomization},
	}
	for _, candidate := range []*fetch.Files{files, files.Inner()} {
		for _, f := range formats {
			if f.is(candidate) {
				return f, candidate
			}
		}
	}
	return format{name: release.FormatManifests, render: (*Loader).loadManifests}, files
}

// ignoredBy warns of each option that was given and that a format has no use for.
func (j *job) ignoredBy(f format) finding.List {
	var ignored finding.List
	for option, given := range map[remedy.Option]bool{
		remedy.Values:  !j.values.Empty(),
		remedy.Catalog: len(j.Catalogs) > 0,
		remedy.Channel: j.Channel != "",
		remedy.Version: j.Version != "" && (j.files == nil || j.files.Version == ""),
		remedy.Watch:   len(j.Watch) > 0,
		remedy.Profile: j.Profile != "",
		remedy.Certs:   j.Certs != "",
	} {
		if given && !slices.Contains(f.takes, option) {
			unused := remedy.Say("%s", option)
			if option == remedy.Values {
				unused = remedy.Say("%s and %s", option, remedy.Set)
			}
			ignored = append(ignored, FlagIgnored.On(j.Source, "a source of this format (%s) has no use for the option %q", f.name, option).WithFix("Leave out %s.", unused))
		}
	}
	return ignored.Sorted()
}

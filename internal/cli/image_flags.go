package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/pflag"

	"github.com/davit-k8s/davit/internal/ops"
)

// releaseImage is the repository of a release's image. A release build sets it with -ldflags -X.
var releaseImage string

// imageFlags choose the image that davit's own servers run.
type imageFlags struct {
	ops.ImageBuild
	image, version string
}

func (f *imageFlags) addImage(flags *pflag.FlagSet, of string) {
	flags.StringVar(&f.image, "image", "", "The `image` of "+of+" (default: this release's)")
	flags.StringVar(&f.version, "version", "", "The `tag` of the release's image (default: this version)")
}

func (f *imageFlags) addPush(flags *pflag.FlagSet) {
	flags.StringVar(&f.PushImage, "push-image", "", "Make the image from a davit binary, push it to this `reference`, and use it")
	flags.StringVar(&f.Binary, "binary", "", "The Linux davit `file` to make the image from (default: this one)")
}

// switchFlag is a flag, and whether it was given.
type switchFlag struct {
	name string
	set  bool
}

// choose returns no image if one is to be pushed, or if one of the flags for doing without pods is set.
func (f *imageFlags) choose(command string, noPods ...switchFlag) (image, version string, err error) {
	var given []string
	for _, flag := range append(slices.Clip(noPods), switchFlag{"--image", f.image != ""}, switchFlag{"--version", f.version != ""}, switchFlag{"--push-image", f.PushImage != ""}) {
		if flag.set {
			given = append(given, flag.name)
		}
	}
	image, version = f.image, cmp.Or(f.version, buildVersion().Version)
	switch {
	case len(given) > 1:
		return "", "", usagef("%s each choose the image; give one", strings.Join(given, " and "))
	case f.Binary != "" && f.PushImage == "":
		return "", "", usagef("--binary is what --push-image builds from, so it needs that")
	case len(given) == 1 && f.image == "" && f.version == "":
		return "", version, nil
	case image == "" && releaseImage == "":
		return "", "", usagef("this build of davit has no published image\nName one with --image REF, make one with \"%s install --push-image REF\", or pass %s", command, noPods[0].name)
	case image == "":
		image = releaseImage + ":" + version
	default:
		tag, _ := name.NewTag(image, name.WithDefaultTag("")) // A digest has no version.
		version = tag.TagStr()
	}
	if _, err := name.ParseReference(image); err != nil {
		return "", "", usagef("%q is not an image reference; write it as REGISTRY/REPOSITORY:TAG", image)
	}
	return image, version, nil
}

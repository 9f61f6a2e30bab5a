package cli

import (
	"cmp"
	"os"
	"sync"

	"github.com/spf13/pflag"

	"github.com/davit-k8s/davit/internal/ops"
)

// pullFlags say how every command reaches registries, and what it accepts from them.
type pullFlags struct {
	ops.PullRequest
	// read reads the files, once.
	read func() (*ops.Pull, error)
}

func (f *pullFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.SettingsFile, "mirror-settings", "", "Pull from the mirrors in this `file`, and rewrite workloads' images to them (default: DAVIT_MIRROR_SETTINGS)")
	flags.StringArrayVar(&f.Mirrors, "mirror", nil, "One more mirror, given as `SOURCE=TARGET` (repeatable)")
	flags.StringVar(&f.CAFile, "registry-ca", "", "Also trust the CAs in this PEM `file` for registries and downloads")
	flags.StringVar(&f.SecretFile, "pull-secret", "", "Try the credentials in this Docker configuration `file` before your own")
	flags.StringVar(&f.PolicyFile, "signature-policy", "",
		"Refuse catalog, bundle and chart images that are not signed as this policy or public key `file` says (default: DAVIT_SIGNATURE_POLICY)")
	f.read = sync.OnceValues(func() (*ops.Pull, error) {
		f.SettingsFile = cmp.Or(f.SettingsFile, os.Getenv("DAVIT_MIRROR_SETTINGS"))
		f.PolicyFile = cmp.Or(f.PolicyFile, os.Getenv("DAVIT_SIGNATURE_POLICY"))
		return ops.ReadPull(f.PullRequest)
	})
}

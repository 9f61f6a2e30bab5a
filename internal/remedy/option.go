package remedy

import (
	"cmp"

	"github.com/davit-k8s/davit/internal/suggest"
)

// Option is one choice that a request leaves to the user.
type Option string

// The options that remedies name.
const (
	Adopt            Option = "adopt"
	Allow            Option = "allow"
	AuditLog         Option = "audit-log"
	Backup           Option = "backup"
	Binary           Option = "binary"
	Catalog          Option = "catalog"
	Certs            Option = "certs"
	Channel          Option = "channel"
	ConfigPath       Option = "config-path"
	DeleteCRDs       Option = "delete-crds"
	Diff             Option = "diff"
	DryRun           Option = "dry-run"
	Explain          Option = "explain"
	IstioFile        Option = "filename"
	Force            Option = "force"
	From             Option = "from"
	InstallerRBAC    Option = "installer-rbac"
	IstioNamespace   Option = "istioNamespace"
	KeepObjects      Option = "keep-objects"
	Manifests        Option = "manifests"
	MirrorSettings   Option = "mirror-settings"
	Name             Option = "name"
	Namespace        Option = "namespace"
	NoCatalogs       Option = "no-catalogs"
	NoController     Option = "no-controller"
	NoDefaultCatalog Option = "no-default-catalog"
	NoDefaultGroup   Option = "no-default-group"
	NoDeps           Option = "no-deps"
	NoProxy          Option = "no-proxy"
	OLM              Option = "olm"
	OnlyCRDs         Option = "only-crds"
	Out              Option = "out"
	Overwrite        Option = "overwrite"
	Profile          Option = "profile"
	Proxy            Option = "proxy"
	Pull             Option = "pull"
	PullSecret       Option = "pull-secret"
	Purge            Option = "purge"
	Push             Option = "push"
	RecordNamespace  Option = "record-namespace"
	Regenerate       Option = "regenerate"
	RegistryCA       Option = "registry-ca"
	Revision         Option = "revision"
	Set              Option = "set"
	SetFile          Option = "set-file"
	SetJSON          Option = "set-json"
	SetLiteral       Option = "set-literal"
	SetString        Option = "set-string"
	SignaturePolicy  Option = "signature-policy"
	Since            Option = "since"
	SkipCRDs         Option = "skip-crds"
	SkipImage        Option = "skip-image"
	Timeout          Option = "timeout"
	To               Option = "to"
	ToArchive        Option = "to-archive"
	Undo             Option = "undo"
	UpdateLock       Option = "update-lock"
	Values           Option = "values"
	Version          Option = "version"
	Via              Option = "via"
	Watch            Option = "watch"
	With             Option = "with"
)

// Setting is an option, with the value to give it if there is one.
type Setting struct {
	Option Option
	Value  string
}

// Is returns the option with a value.
func (o Option) Is(value string) Setting { return Setting{Option: o, Value: value} }

// Flag spells the option as a command has it.
func (o Option) Flag() string {
	return cmp.Or(map[Option]string{Namespace: "-n", Values: "-f", IstioFile: "-f"}[o], "--"+string(o))
}

// Flag spells the setting as a command has it.
func (s Setting) Flag() string {
	if s.Value == "" {
		return s.Option.Flag()
	}
	return s.Option.Flag() + " " + suggest.ShellWord(s.Value)
}

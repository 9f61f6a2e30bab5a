package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

// The pinned releases. envtest is not built for every patch release.
const (
	kubernetesVersion = "1.34.3"
	etcdVersion       = "3.4.16"
	envtestVersion    = "1.34.1"
)

// completeMark is written last, so that an install that was cut short is never used.
const completeMark = ".complete"

// Programs are the paths of a control plane's executables.
type Programs struct {
	Etcd, APIServer string
	// ControllerManager is empty where there is none.
	ControllerManager string
}

// origin is one way to get the programs.
type origin struct {
	name string
	// dir is the folder in the cache that it fills.
	dir string
	// install puts the programs into dir/bin.
	install func(ctx context.Context, dir string, progress io.Writer) error
}

// Home is the folder that contains the installed programs and the state of the
// background sandbox. It is empty for a user who has no cache folder.
type Home string

var errNoHome = errors.New("this user has no cache folder\nSet DAVIT_CACHE_DIR or HOME")

// UserHome returns the Home in davit's cache.
func UserHome() Home {
	cache := os.Getenv("DAVIT_CACHE_DIR")
	if base, err := os.UserCacheDir(); cache == "" && err == nil {
		cache = filepath.Join(base, "davit")
	}
	dir, err := filepath.Abs(filepath.Join(cache, "sandbox"))
	if cache == "" || err != nil {
		return ""
	}
	return Home(dir)
}

func (h Home) create() error {
	if h == "" {
		return errNoHome
	}
	return os.MkdirAll(string(h), 0o700)
}

func (h Home) path(name string) string { return filepath.Join(string(h), name) }

// Locate finds the programs in KUBEBUILDER_ASSETS, on PATH or in h.
// Otherwise it installs them there, from conda-forge or else from envtest's
// releases, and tells progress. Several processes may call it at once.
func (h Home) Locate(ctx context.Context, progress io.Writer) (Programs, error) {
	return h.locate(ctx, progress, envtestIndexURL)
}

func (h Home) locate(ctx context.Context, progress io.Writer, indexURL string) (Programs, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		programs, ok := programsIn(dir)
		if !ok {
			return Programs{}, fmt.Errorf("KUBEBUILDER_ASSETS is %s, which lacks etcd or kube-apiserver: correct it, or unset it to have them installed", dir)
		}
		return programs, nil
	}
	if programs, ok := programsIn(""); ok {
		return programs, nil
	}
	if err := h.create(); err != nil {
		return Programs{}, err
	}
	origins := []origin{
		{"conda-forge", h.path("conda-" + kubernetesVersion), installFromConda},
		{"envtest", h.path("envtest-" + envtestVersion), envtestIndex(indexURL).install},
	}
	if programs, ok := installed(origins); ok {
		return programs, nil
	}
	return h.install(ctx, progress, origins)
}

func (h Home) install(ctx context.Context, progress io.Writer, origins []origin) (Programs, error) {
	lock := flock.New(h.path("install.lock"))
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked {
		fmt.Fprintln(progress, "Waiting for another process to install the control plane")
		_, err = lock.TryLockContext(ctx, pollInterval)
	}
	if err != nil {
		return Programs{}, fmt.Errorf("lock %s: %w", h, err)
	}
	if programs, ok := installed(origins); ok {
		return programs, nil
	}
	var failures []error
	for _, o := range origins {
		programs, err := o.fill(ctx, progress)
		if err == nil || ctx.Err() != nil {
			return programs, err
		}
		if !errors.Is(err, errNoConda) {
			fmt.Fprintf(progress, "Could not install from %s\n", o.name)
		}
		failures = append(failures, fmt.Errorf("from %s: %w", o.name, err))
	}
	return Programs{}, fmt.Errorf("cannot install the control plane\n%w\nPut etcd and kube-apiserver on PATH, or set KUBEBUILDER_ASSETS to their folder",
		errors.Join(failures...))
}

// fill installs in place, because a conda environment cannot be moved.
func (o origin) fill(ctx context.Context, progress io.Writer) (Programs, error) {
	if err := os.RemoveAll(o.dir); err != nil {
		return Programs{}, err
	}
	if err := o.install(ctx, o.dir, progress); err != nil {
		return Programs{}, errors.Join(err, os.RemoveAll(o.dir))
	}
	programs, ok := programsIn(filepath.Join(o.dir, "bin"))
	if !ok {
		return Programs{}, errors.Join(errors.New("the release lacks etcd or kube-apiserver"), os.RemoveAll(o.dir))
	}
	return programs, os.WriteFile(filepath.Join(o.dir, completeMark), nil, 0o600)
}

func installed(origins []origin) (Programs, bool) {
	for _, o := range origins {
		if _, err := os.Stat(filepath.Join(o.dir, completeMark)); err != nil {
			continue
		}
		if programs, ok := programsIn(filepath.Join(o.dir, "bin")); ok {
			return programs, true
		}
	}
	return Programs{}, false
}

// programsIn looks in dir, or on PATH if that is empty, and reports whether the two that must be there are.
func programsIn(dir string) (Programs, bool) {
	find := func(name string) string {
		if dir != "" {
			name = dir + string(filepath.Separator) + name
		}
		path, err := exec.LookPath(name)
		if err == nil {
			path, err = filepath.Abs(path) // the programs run in another folder
		}
		if err != nil {
			return ""
		}
		return path
	}
	p := Programs{Etcd: find("etcd"), APIServer: find("kube-apiserver"), ControllerManager: find("kube-controller-manager")}
	return p, p.Etcd != "" && p.APIServer != ""
}

var errNoConda = errors.New("none of micromamba, mamba and conda is on PATH")

func installFromConda(ctx context.Context, dir string, progress io.Writer) error {
	tools := []string{"micromamba", "mamba", "conda"}
	i := slices.IndexFunc(tools, func(tool string) bool { _, err := exec.LookPath(tool); return err == nil })
	if i < 0 {
		return errNoConda
	}
	fmt.Fprintf(progress, "Installing Kubernetes %s and etcd %s from conda-forge with %s, into %s\n", kubernetesVersion, etcdVersion, tools[i], dir)
	cmd := exec.CommandContext(ctx, tools[i], "create", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge",
		"kubernetes-server=="+kubernetesVersion, "etcd=="+etcdVersion)
	stop := report(progress, func(elapsed string) string { return "  still installing after " + elapsed })
	output, err := cmd.CombinedOutput()
	stop()
	if err != nil {
		return fmt.Errorf("%s: %w:\n%s", tools[i], err, tail(output))
	}
	return nil
}

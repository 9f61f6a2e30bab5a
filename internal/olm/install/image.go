package install

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

const mainPackage = "github.com/davit-k8s/davit/cmd/davit"

// Binary is a davit for Linux.
type Binary struct {
	Architecture string
	// Version is empty for a build that has none.
	Version string

	data []byte
}

// ReadBinary checks that a file is davit, and built for Linux.
func ReadBinary(file string) (*Binary, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	info, err := buildinfo.Read(bytes.NewReader(data))
	if err != nil || info.Path != mainPackage {
		return nil, fmt.Errorf("%s is not a davit binary", file)
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	if settings["GOOS"] != "linux" {
		return nil, remedy.Add(fmt.Errorf("%s is built for %s, and the nodes need Linux", file, settings["GOOS"]), "Pass a Linux build with %s", remedy.Binary)
	}
	return &Binary{Architecture: settings["GOARCH"], Version: strings.TrimPrefix(info.Main.Version, "(devel)"), data: data}, nil
}

// Image contains the binary and the public root certificates, and no shell.
func (b *Binary) Image() (v1.Image, error) {
	files, err := b.libraries()
	if err != nil {
		return nil, remedy.Add(fmt.Errorf("the binary is linked dynamically: %w", err), "Build it with CGO_ENABLED=0, and pass it with %s", remedy.Binary)
	}
	var roots []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	files["davit"] = &fstest.MapFile{Data: b.data, Mode: 0o755}
	files["etc/ssl/certs/ca-certificates.crt"] = &fstest.MapFile{Data: roots}
	return fetch.NewImage{Files: files, Architecture: b.Architecture, Config: v1.Config{
		Entrypoint: []string{"/davit"}, User: strconv.Itoa(nonRoot),
		Env: []string{"GODEBUG=netdns=go", "LD_LIBRARY_PATH=/lib"},
	}}.Build()
}

// libraries returns this machine's C library if the binary needs it, as one
// from a plain "go build" does.
func (b *Binary) libraries() (fstest.MapFS, error) {
	program, err := elf.NewFile(bytes.NewReader(b.data))
	if err != nil {
		return nil, err
	}
	files, section := fstest.MapFS{}, program.Section(".interp")
	needed, err := program.ImportedLibraries()
	if err != nil || section == nil {
		return files, err
	}
	if runtime.GOOS != "linux" || runtime.GOARCH != b.Architecture {
		return nil, errors.New("its libraries are not this machine's")
	}
	text, err := io.ReadAll(section.Open())
	loader := strings.TrimRight(string(text), "\x00")
	resolved, linkErr := filepath.EvalSymlinks(loader)
	if err := errors.Join(err, linkErr); err != nil {
		return nil, err
	}
	sources := map[string]string{strings.TrimPrefix(loader, "/"): resolved}
	for _, name := range needed {
		// The C library's parts lie beside its loader.
		sources["lib/"+filepath.Base(name)] = filepath.Join(filepath.Dir(resolved), filepath.Base(name))
	}
	for name, source := range sources {
		data, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		files[name] = &fstest.MapFile{Data: data, Mode: 0o755}
	}
	return files, nil
}

package objects

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/davit-k8s/davit/internal/crd/versions"
)

// StrandedError means that an object is stored in a version that its CRD lacks, which fails every list.
type StrandedError struct{ CRD, Version string }

func (e *StrandedError) Error() string {
	return fmt.Sprintf("the objects of %s cannot be listed: one is stored in %s, which the CRD no longer has\nTo bring it over, run: davit crd migrate %s", e.CRD, e.Version, e.CRD)
}

// Stranded returns the version that a StrandedError names, or "" for any other error.
func Stranded(err error) string {
	if stranded, ok := errors.AsType[*StrandedError](err); ok {
		return stranded.Version
	}
	return ""
}

// invalidVersion matches the server's words, since it gives this error no type.
var invalidVersion = regexp.MustCompile(`convert CR from an invalid group/version: [a-z0-9.-]+/([a-z0-9-]+)`)

// strandedIn is nil for a version that the CRD has, of which the server has only yet to learn.
func strandedIn(crd *versions.CRD, err error) error {
	if match := invalidVersion.FindStringSubmatch(err.Error()); match != nil && versions.Find(crd, match[1]) == nil {
		return &StrandedError{CRD: crd.Name, Version: match[1]}
	}
	return nil
}

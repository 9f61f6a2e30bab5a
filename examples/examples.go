// Package examples contains the demo's files, so that a released binary has them.
//
// The catalog is a tree of bundle directories. Its images do not exist: it is meant
// for a sandbox, where no container runs.
//
//	ledger    1.0.0
//	bookshop  1.0.0  needs ledger, as every later version does
//	          1.1.0  adds the optional field spec.language
//	          1.2.0  removes spec.banner, which shop.yaml sets
//	          2.0.0  replaces the API version v1alpha1 with v1, field for field
package examples

import "embed"

// Files contains catalog/ and the Shops that the demo stores.
//
//go:embed catalog *.yaml
var Files embed.FS

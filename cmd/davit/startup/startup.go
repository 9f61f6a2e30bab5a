// Package startup pauses the garbage collector while packages initialise.
// They allocate 10 MB, and collecting it as it grows would take a fifth of the
// start-up. Go initialises packages in the order of their paths, as far as
// their imports allow, so this one comes before the costly ones.
package startup

import "runtime/debug"

var percent = debug.SetGCPercent(-1)

// Done gives the collector back its setting.
func Done() { debug.SetGCPercent(percent) }

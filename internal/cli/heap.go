package cli

import (
	"os"
	"runtime/debug"
)

// How far the heap may grow between collections, in percent. Go's own figure is 100.
const (
	// serverHeapGrowth spends a little CPU to save memory, since a server runs for months.
	serverHeapGrowth = 40
	// changeHeapGrowth is for a command that keeps several copies of each CRD, and mostly waits for the cluster.
	changeHeapGrowth = 60
	// filesHeapGrowth is for a command that keeps little, and waits for nothing but its own work.
	filesHeapGrowth = 400
)

// limitHeapGrowth gives way to GOGC.
func limitHeapGrowth(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

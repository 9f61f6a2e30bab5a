package bench

import (
	"os"
	"syscall"
)

// peakMiB is the most that a finished process had resident.
func peakMiB(state *os.ProcessState) float64 {
	return float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}

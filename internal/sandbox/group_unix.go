//go:build unix

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// Each script waits for the end of its input, which comes when the process that has
// the other end dies in any way. This process has the watchdog's, and the watchdog the
// sweeper's. So the folder is removed only once no program can write to it again.
const (
	watchdogScript = `read -r _; kill -s KILL 0`
	sweeperScript  = `read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }`
)

// group is a process group that cannot outlive this process. Its leader is the watchdog.
type group struct {
	watchdog, sweeper *exec.Cmd

	running  sync.WaitGroup
	killOnce sync.Once
}

// newGroup returns an empty group. dir is removed when the group ends.
func newGroup(dir string) (*group, error) {
	g := &group{watchdog: shell(watchdogScript, "davit-sandbox-watchdog"), sweeper: shell(sweeperScript, "davit-sandbox-sweeper", dir)}
	toSweeper, err := g.sweeper.StdinPipe()
	if err != nil {
		return nil, err
	}
	defer toSweeper.Close()
	if err := g.sweeper.Start(); err != nil {
		return nil, fmt.Errorf("start the sweeper: %w", err)
	}
	g.watchdog.Stdout = toSweeper
	// The command keeps this pipe open until Wait.
	if _, err = g.watchdog.StdinPipe(); err == nil {
		err = g.watchdog.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the watchdog: %w", err), toSweeper.Close(), g.sweeper.Wait())
	}
	return g, nil
}

// shell returns a script that runs in a process group of its own.
func shell(script string, args ...string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", append([]string{"-c", script}, args...)...) //nolint:noctx // ends with its input
	cmd.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// start runs cmd in the group and calls exited once it has ended.
func (g *group) start(cmd *exec.Cmd, exited func()) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.watchdog.Process.Pid}
	if err := cmd.Start(); err != nil {
		return err
	}
	g.running.Go(func() {
		_ = cmd.Wait() // exited reads cmd.ProcessState
		exited()
	})
	return nil
}

// detached puts a process out of reach of the terminal's signals.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// kill ends the group's processes and waits for them.
func (g *group) kill() {
	g.killOnce.Do(func() {
		// The watchdog is not reaped yet, so its id cannot have passed to another process.
		_ = syscall.Kill(-g.watchdog.Process.Pid, syscall.SIGKILL)
		_ = g.watchdog.Wait()
		g.running.Wait()
		_ = g.sweeper.Wait() // Stop reports what is left
	})
}

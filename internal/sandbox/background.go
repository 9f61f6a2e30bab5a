package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"time"

	"github.com/gofrs/flock"

	"github.com/davit-k8s/davit/internal/remedy"
)

// A Home has at most one sandbox that outlasts a command. The process that serves it
// keeps a lock, and stops when its state file is removed. So no process id is kept,
// which after a crash or a reboot could be another process's.
const (
	serveLock      = "serve.lock"
	serveLog       = "serve.log"
	stateFile      = "state.json"
	kubeconfigFile = "kubeconfig"

	// claimTimeout outlasts a process that takes the lock only to see whether it is free.
	claimTimeout  = 2 * time.Second
	stateInterval = 200 * time.Millisecond
)

// ErrDown says that a Home has no running sandbox.
var ErrDown = errors.New("no sandbox is up")

// State describes a Home's running sandbox.
type State struct {
	// Kubeconfig has the same path for each sandbox of a Home.
	Kubeconfig  string `json:"kubeconfig"`
	Server      string `json:"server"`
	Logs        string `json:"logs"`
	Controllers bool   `json:"controllers"`
	OLM         bool   `json:"olm"`
	Guard       bool   `json:"guard"`
}

// Serve runs h's sandbox, calls ready, and returns once ctx ends or [Home.Down] is called.
func (h Home) Serve(ctx context.Context, opts Options, ready func(State) error) (err error) {
	if err := h.create(); err != nil {
		return err
	}
	lock := flock.New(h.path(serveLock))
	defer lock.Close()
	claim, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	if _, err := lock.TryLockContext(claim, pollInterval); errors.Is(err, context.DeadlineExceeded) {
		return remedy.Add(errors.New("a sandbox is up already"), "Use it, or stop it with: %s", remedy.Davit("sandbox", "down"))
	} else if err != nil {
		return err
	}
	if err := h.forget(); err != nil {
		return err
	}
	s, err := Start(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.forget(), s.Stop()) }()
	for _, server := range []Starter{opts.OLM, opts.Guard} {
		if server == nil {
			continue
		}
		stop, startErr := s.StartServer(ctx, server)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	state, err := h.publish(s, opts)
	if err != nil {
		return err
	}
	if err := ready(state); err != nil {
		return err
	}
	for tick := time.Tick(stateInterval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-s.Done():
			return s.Err()
		case <-tick:
			if _, err := os.Stat(h.path(stateFile)); errors.Is(err, fs.ErrNotExist) {
				return nil
			}
		}
	}
}

// Up runs server, a command that calls [Home.Serve], in the background and waits until it is ready.
func (h Home) Up(ctx context.Context, server *exec.Cmd) (State, error) {
	if err := h.create(); err != nil {
		return State{}, err
	}
	log, err := os.Create(h.path(serveLog))
	if err != nil {
		return State{}, err
	}
	defer log.Close()
	server.Stdout, server.Stderr, server.SysProcAttr = log, log, detached()
	if err := server.Start(); err != nil {
		return State{}, err
	}
	exited := make(chan error, 1)
	go func() { exited <- server.Wait() }()
	for ended := false; ; {
		// If ours ended because another Up came first, this finds that one's sandbox.
		state, err := h.State(ctx)
		switch {
		case err == nil:
			return state, nil
		case !errors.Is(err, ErrDown):
			_ = server.Process.Kill() // its watchdog cleans up
			return State{}, err
		case ended:
			output, err := os.ReadFile(log.Name())
			return State{}, errors.Join(fmt.Errorf("the sandbox did not start\n%s", output), err)
		}
		select {
		case <-exited:
			ended = true
		case <-time.After(stateInterval):
		}
	}
}

// State describes the running sandbox, waiting for one that is starting, or returns [ErrDown].
func (h Home) State(ctx context.Context) (State, error) {
	for ; ctx.Err() == nil; time.Sleep(pollInterval) {
		if err := h.probe(); err != nil {
			return State{}, err
		}
		text, err := os.ReadFile(h.path(stateFile))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var state State
		if err == nil {
			err = json.Unmarshal(text, &state)
		}
		if err != nil {
			return State{}, remedy.Add(fmt.Errorf("read the sandbox's state: %w", err), "Start afresh with: %s", remedy.Davit("sandbox", "down"))
		}
		return state, nil
	}
	return State{}, ctx.Err()
}

// Down stops the running sandbox and waits until it is gone, or returns [ErrDown].
func (h Home) Down(ctx context.Context) error {
	if err := h.probe(); err != nil {
		return err
	}
	// Again and again, because a sandbox that is starting has yet to write its state.
	for ; ctx.Err() == nil; time.Sleep(pollInterval) {
		if err := removeIfThere(h.path(stateFile)); err != nil {
			return err
		}
		if err := h.probe(); errors.Is(err, ErrDown) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// probe returns ErrDown if no process serves h, and clears what a killed one left.
func (h Home) probe() error {
	if err := h.create(); err != nil {
		return err
	}
	lock := flock.New(h.path(serveLock))
	defer lock.Close()
	if free, err := lock.TryRLock(); !free {
		return err
	}
	if err := h.forget(); err != nil {
		return err
	}
	return ErrDown
}

// StartServer starts one as [AdminUser].
func (s *Sandbox) StartServer(ctx context.Context, start Starter) (stop func() error, err error) {
	config, err := s.Config(AdminUser, AdminGroup)
	if err != nil {
		return nil, err
	}
	return start(ctx, config)
}

func (h Home) publish(s *Sandbox, opts Options) (State, error) {
	state := State{Kubeconfig: h.path(kubeconfigFile), Server: s.Server, Logs: s.Dir, Controllers: s.Controllers, OLM: opts.OLM != nil, Guard: opts.Guard != nil}
	if err := s.WriteKubeconfig(state.Kubeconfig, AdminUser, AdminGroup); err != nil {
		return State{}, err
	}
	text, err := json.Marshal(state)
	if err != nil {
		return State{}, err
	}
	draft := h.path(stateFile + ".new")
	if err := os.WriteFile(draft, text, 0o600); err != nil {
		return State{}, err
	}
	return state, os.Rename(draft, h.path(stateFile))
}

func (h Home) forget() error {
	return errors.Join(removeIfThere(h.path(stateFile)), removeIfThere(h.path(kubeconfigFile)))
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

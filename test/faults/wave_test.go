package faults_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/kube"
)

// aim chooses the write to strike in a stage, given those of an undisturbed run. The zero write is none.
type aim func(stage int, writes []write) write

// trial is one case: a journey in a namespace of its own, with a fault in each stage.
type trial struct {
	*journey
	fault fault
	aim   aim
	// spared is how many stages it leaves out at the end.
	spared int

	namespace, image, files string
	// writes is those of each stage that is over.
	writes [][]write
	// detoured means that a refusal may have rolled it back and forward again.
	detoured bool

	mu     sync.Mutex
	target write
	seen   []write
	// armed is before the fault, struck after it.
	armed, struck, cutOff bool
	// acting is true until the user has done their part, and err is what came of that.
	acting bool
	err    error
	said   string
}

func (c *trial) expand(text string) string {
	return strings.NewReplacer("$NS", c.namespace, "$IMAGE", c.image, "$FILES", c.files).Replace(text)
}

func (c *trial) expandAll(texts []string) (expanded []string) {
	for _, text := range texts {
		expanded = append(expanded, c.expand(text))
	}
	return expanded
}

func (c *trial) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// wave is cases that go through their stages side by side, on one control plane.
type wave struct {
	trials  []*trial
	weather []fault
	// realLeases leaves locks to run out by themselves, and turns leader election on.
	realLeases bool
	tally      *tally
	// controls is the undisturbed case of each journey.
	controls map[*journey]*trial

	t           *testing.T
	plane       *plane
	etcd        *etcd
	sky         sky
	byNamespace map[string]*trial
	controller  *process
	// logs is what controllers that have been killed wrote.
	logs string
	// fixed is closed once the stage's faults are over.
	fixed chan struct{}
	users sync.WaitGroup
	// running bounds the commands that run at once, past which they only renew their locks.
	running chan struct{}
}

func (w *wave) run(t *testing.T) {
	w.t, w.plane, w.running = t, startPlane(t), make(chan struct{}, 8)
	w.etcd, w.sky.random = newEtcd(w.plane.EtcdEndpoint, w.plane.EtcdClient), rand.New(rand.NewPCG(*seed, 1))
	ctx, cancel := context.WithCancel(t.Context())
	defer w.users.Wait()
	defer cancel()
	if w.enrol(ctx) {
		setUp := must(w.plane.start(ctx, command, "olm install --no-controller --no-default-catalog -y", w.serve))(t)
		if <-setUp.ended; !setUp.cmd.ProcessState.Success() {
			t.Fatal(&setUp.output)
		}
		w.startController(ctx)
		defer func() { w.controller.kill() }()
	}
	for stage := 0; ; stage++ {
		over := func(c *trial) bool { return stage >= len(c.stages)-c.spared }
		controls := slices.DeleteFunc(slices.Collect(maps.Values(w.controls)), over)
		if w.trials = slices.DeleteFunc(slices.Clone(w.trials), over); len(controls) == 0 {
			return
		}
		var given []string
		for _, c := range slices.Concat(controls, w.trials) {
			given = append(given, c.expandAll(c.stages[stage].given)...)
		}
		w.etcd.stage = stage
		must(0, w.plane.apply(ctx, given...))(t)
		w.lead(ctx, stage, controls)
		w.follow(ctx, stage)
	}
}

// enrol gives each case its names, and reports whether any needs the controller.
func (w *wave) enrol(ctx context.Context) (controlled bool) {
	if w.controls == nil {
		w.controls = map[*journey]*trial{}
	}
	for _, c := range w.trials {
		w.controls[c.journey] = &trial{journey: c.journey}
	}
	w.byNamespace = map[string]*trial{}
	conversion := serveConversion(w.t)
	for i, c := range slices.Concat(slices.Collect(maps.Values(w.controls)), w.trials) {
		c.namespace = fmt.Sprintf("case%04d", i)
		c.image, w.byNamespace[c.namespace] = publish(w.t, w.plane.registry, c.namespace), c
		c.files = writeManifests(w.t, c.namespace, conversion)
		writeRules(w.t, c.files, c.namespace)
		if c.journey == byIstio {
			writeIstio(w.t, c)
		}
		if controlled = controlled || c.controlled; c.controlled || c.alone {
			must(0, w.plane.apply(ctx, c.expand("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}")))(w.t)
		}
	}
	// Otherwise the first run to take a lock would make it, with writes that no other has.
	must(0, w.plane.apply(ctx, "{apiVersion: v1, kind: Namespace, metadata: {name: davit-system}}"))(w.t)
	return controlled
}

func (w *wave) startController(ctx context.Context) {
	w.controller = must(w.plane.start(ctx, controller, fmt.Sprint("controller --leader-elect=", w.realLeases), w.serve))(w.t)
}

// lead takes the undisturbed cases through a stage.
func (w *wave) lead(ctx context.Context, stage int, controls []*trial) {
	for _, c := range controls {
		w.begin(ctx, c, stage, write{})
	}
	troubles := w.await(controls, func(c *trial) error { return w.etcd.snapshot(c.namespace).check(c.stages[stage].want) })
	for c, err := range troubles {
		w.t.Fatalf("%s, %s, undisturbed: %v\n%s", c.name, c.stages[stage].name, err, w.story(c))
	}
	if len(w.trials) == 0 && w.controller != nil {
		// A scout must also see the writes that only bring summaries up to date.
		for last := int64(-1); last != w.etcd.changes; time.Sleep(3 * time.Second) {
			last = w.etcd.changes
			must(0, w.etcd.read(ctx))(w.t)
		}
	}
	for _, c := range controls {
		c.locked(func() { c.writes = append(c.writes, slices.Clone(c.seen)) })
	}
}

// follow takes the other cases through it. One that does not survive goes no further.
func (w *wave) follow(ctx context.Context, stage int) {
	w.fixed = make(chan struct{})
	w.sky.set(w.weather)
	for _, c := range w.trials {
		var target write
		if c.fault != none {
			target = c.aim(stage, w.controls[c.journey].writes[stage])
		}
		w.begin(ctx, c, stage, target)
	}
	same := func(c *trial) error {
		control := w.etcd.snapshot(w.controls[c.journey].namespace)
		return errors.Join(control.check(c.stages[stage].want), w.etcd.snapshot(c.namespace).differs(control, c.detoured))
	}
	troubles := w.await(w.trials, same)
	w.fix(ctx)
	maps.Copy(troubles, w.await(slices.DeleteFunc(slices.Clone(w.trials), func(c *trial) bool { return troubles[c] != nil }), same))
	struck := w.sky.set(nil)
	w.trials = slices.DeleteFunc(w.trials, func(c *trial) bool {
		w.count(c, stage, troubles[c] == nil, struck)
		if err := troubles[c]; err != nil {
			w.t.Errorf("%s, %s, %s at %s (struck: %t): %v\n%s", c.name, c.stages[stage].name, c.fault, c.target, c.struck, err, w.story(c))
		}
		return troubles[c] != nil
	})
	w.t.Logf("%s stage %d: %d cases go on; weather %v", time.Now().Format(time.TimeOnly), stage+1, len(w.trials), struck)
}

func (w *wave) count(c *trial, stage int, survived bool, weather map[fault]int) {
	where := "in " + c.name + ": " + c.stages[stage].name
	switch {
	case c.struck:
		w.tally.add(survived, where, "by "+string(c.fault), "front end "+c.name, "total")
	case c.fault == none && len(weather) > 0:
		// Cases share the controller's watches, so no strike belongs to one of them.
		w.tally.add(survived, "weather, not in the total: stages under "+string(w.weather[0]))
	case c.target != write{}:
		w.tally.unreached++
		w.t.Logf("%s: no %s", where, c.target)
	}
}

// fix ends the process that the cases which are cut off wait for, and starts the next.
func (w *wave) fix(ctx context.Context) {
	defer close(w.fixed)
	var server, davit bool
	for _, c := range w.trials {
		c.locked(func() {
			c.armed = false
			server, davit = server || c.cutOff && c.fault == restart, davit || c.cutOff && c.fault != restart
		})
	}
	if server {
		w.plane.restartServer(w.t)
	}
	if davit {
		w.controller.kill()
		w.logs += w.controller.output.String()
		must(0, w.hasten(ctx, w.controller))(w.t)
		defer w.startController(ctx)
	}
	for _, c := range w.trials {
		c.locked(func() { c.cutOff = false })
	}
}

func (w *wave) hasten(ctx context.Context, dead *process) error {
	if w.realLeases {
		return nil
	}
	return w.plane.hasten(ctx, dead)
}

// begin arms a case, and has its user act.
func (w *wave) begin(ctx context.Context, c *trial, stage int, target write) {
	c.locked(func() { c.target, c.seen, c.armed, c.struck, c.acting, c.said = target, nil, true, false, true, "" })
	c.detoured = c.detoured || c.fault == refuse && target != write{}
	s, fixed := c.stages[stage], w.fixed
	w.users.Go(func() {
		var err error
		switch {
		case s.command != "":
			// A case that is cut off may wait for all the others, so it must not keep them out.
			if !c.controlled && c.fault != restart {
				w.running <- struct{}{}
				defer func() { <-w.running }()
			}
			if err = w.insist(ctx, c, s, fixed); err == nil {
				err = c.checkBackup(s)
			}
		case s.delete != "":
			err = w.plane.delete(ctx, c.expand(s.delete))
		default:
			err = w.plane.apply(ctx, c.expandAll(s.apply)...)
		}
		c.locked(func() { c.acting, c.err = false, err })
	})
}

// insist runs a command, and once more if a fault stopped it.
func (w *wave) insist(ctx context.Context, c *trial, s stage, fixed <-chan struct{}) error {
	line := c.expand(s.command + " -n $NS -y")
	if c.alone {
		line += " --record-namespace " + c.namespace
	}
	first, err := w.command(ctx, c, line)
	if err != nil {
		return err
	}
	var struck bool
	c.locked(func() { struck = c.struck })
	if struck && c.fault == restart {
		<-fixed
	}
	var locks []types.NamespacedName
	if struck {
		locks, err = w.plane.locksOf(ctx, first)
	}
	status, rollback := first.cmd.ProcessState.ExitCode(), strings.HasPrefix(line, "rollback")
	switch {
	case err != nil:
		return err
	case status == 0 && (len(locks) == 0 || c.fault != refuse && c.fault != restart):
		return nil
	case status == 0 && rollback:
		// It could not give up a lock. Having succeeded, it would otherwise be rolled back in turn.
		line += " 1"
	case !struck:
		return errors.New("the command failed with no fault")
	case rollback && c.fault == killAfter && strings.Contains(c.target.request, "DELETE leases/davit"):
		// It had made its last write, and another rollback would be a new one. The lock stays if a renewal overtook its deletion.
		if len(locks) == 0 {
			return nil
		}
		line += " 1"
	case c.fault == interrupt && (status != 1 || len(locks) > 0 || !strings.Contains(first.output.String(), "Run the same command again")):
		return fmt.Errorf("it must stop with status 1, no lock and the next step; it had %d and %v", status, locks)
	}
	if err := w.hasten(ctx, first); err != nil {
		return err
	}
	second, err := w.command(ctx, c, line)
	if err != nil || second.cmd.ProcessState.Success() {
		return err
	}
	if s.gone != "" && strings.Contains(second.output.String(), s.gone) {
		return nil
	}
	return errors.New("one more run failed")
}

// command repeats, once, a run that a busy machine stalled until it lost its lock.
func (w *wave) command(ctx context.Context, c *trial, line string) (*process, error) {
	for repeated := false; ; repeated = true {
		p, err := w.plane.start(ctx, command, line, func(sender *process, reply http.ResponseWriter, r *http.Request) {
			if c.alone && r.Method == http.MethodGet {
				narrow(r, c.namespace)
			}
			w.serve(sender, reply, r)
		})
		if err != nil {
			return nil, err
		}
		<-p.ended
		_, ending, _ := strings.Cut(p.output.String(), "unchanged.\n")
		stalled := strings.Contains(p.output.String(), kube.ErrLockLost.Error())
		c.locked(func() {
			c.said += fmt.Sprintf("$ davit %s\n%s(%s)\n", line, cmp.Or(ending, p.output.String()), p.cmd.ProcessState)
			stalled = stalled && (!c.struck || c.fault != restart)
		})
		if !stalled || repeated {
			return p, nil
		}
		w.tally.stalls.Add(1)
	}
}

var errActing = errors.New("the command has not ended")

// await waits until each case is cut off or passes a check, all at one moment. It returns what is wrong with those that never do.
func (w *wave) await(cases []*trial, check func(*trial) error) map[*trial]error {
	// A busy machine gets more time while anything changes; a fight without end does not.
	changes, deadline, limit := int64(-1), time.Time{}, time.Now().Add(5**patience)
	for {
		began := time.Now()
		troubles, pending := w.look(cases, check)
		if changes != w.etcd.changes {
			changes, deadline = w.etcd.changes, time.Now().Add(*patience)
		}
		if pending == 0 || began.After(deadline) || began.After(limit) {
			return troubles
		}
		// Looking must leave most of the machine to what is looked at.
		time.Sleep(min(max(50*time.Millisecond, 6*time.Since(began)), 2*time.Second))
	}
}

// look returns what is wrong with each case now, and how many of those time may fix.
func (w *wave) look(cases []*trial, check func(*trial) error) (troubles map[*trial]error, pending int) {
	troubles = map[*trial]error{}
	var acted []*trial
	for _, c := range cases {
		c.locked(func() {
			switch {
			case c.cutOff:
			case c.acting:
				troubles[c], pending = errActing, pending+1
			case c.err != nil:
				troubles[c] = c.err
			default:
				acted = append(acted, c)
			}
		})
	}
	// Read second, so that it contains all that those users have done.
	must(0, w.etcd.read(w.t.Context()))(w.t)
	for _, c := range acted {
		if err := check(c); err != nil {
			troubles[c], pending = err, pending+1
		}
	}
	return troubles, pending
}

// story is what davit said about a case.
func (w *wave) story(c *trial) (text string) {
	c.locked(func() { text = fmt.Sprintf("writes: %v\n%s", c.seen[:min(len(c.seen), 80)], c.said) })
	if w.controller == nil {
		return text
	}
	lines := slices.DeleteFunc(strings.Split(w.logs+w.controller.output.String(), "\n"), func(line string) bool { return !strings.Contains(line, c.namespace) })
	select {
	case <-w.controller.ended:
		lines = append(lines, "the controller has ended: "+w.controller.cmd.ProcessState.String())
	default:
	}
	return text + strings.Join(lines[max(0, len(lines)-4):], "\n")
}

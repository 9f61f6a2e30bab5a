package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	redrawInterval = 100 * time.Millisecond
	// settleTime keeps waits that end at once out of sight, and spaces out the lines about one.
	settleTime = time.Second
)

// lanes shows the run of a plan's installs: on a terminal as a block that is redrawn, elsewhere as plain lines.
type lanes struct {
	w       *term.Writer
	began   time.Time
	several bool
	stopped chan struct{}
	drawing sync.WaitGroup

	mu             sync.Mutex
	all            []*lane
	written, total int
	// hooks count once each, although one may be deleted before and after it runs.
	hooks map[release.Ref]bool
}

// lane is one component of one install.
type lane struct {
	install          release.ID
	component, label string
	// outcome is what the component is once it has finished.
	outcome           string
	started, finished bool
	// extra marks a lane that no plan listed, which is shown only while it waits.
	extra bool
	waits []*wait
}

// wait is something that a lane is busy with.
type wait struct {
	progress.Event
	// quietUntil is when it may next be shown.
	quietUntil   time.Time
	shown, stale bool
}

func startLanes(w *term.Writer, plans []*ops.InstallPlan) *lanes {
	p := &lanes{w: w, began: time.Now(), stopped: make(chan struct{}), hooks: map[release.Ref]bool{}}
	for _, planned := range plans {
		for _, change := range planned.Changes {
			if change.Untouched {
				continue
			}
			p.total++
			if change.Action == ops.ActionRunHook {
				p.hooks[change.Ref] = true
			}
		}
		outcome := "ready"
		if planned.Intent == ops.OperationUninstall {
			outcome = "removed"
		} else if planned.Intent == ops.OperationTest {
			outcome = "tested"
		} else if planned.NoWait {
			outcome = "applied"
		}
		for _, node := range planned.Components {
			label := planned.Name
			if len(planned.Components) > 1 {
				label = node.Name
			}
			p.all = append(p.all, &lane{install: planned.ID, component: node.Name, label: label, outcome: outcome})
		}
	}
	p.several = len(p.all) > 1
	p.drawing.Go(func() {
		ticker := time.NewTicker(redrawInterval)
		defer ticker.Stop()
		for {
			select {
			case now := <-ticker.C:
				p.draw(now)
			case <-p.stopped:
				return
			}
		}
	})
	return p
}

func (p *lanes) stop() {
	close(p.stopped)
	p.drawing.Wait()
	p.w.Live()
}

func (p *lanes) report(event progress.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.laneOf(event)
	switch event.Kind {
	case progress.Locked, progress.Notice:
		p.w.Printf("%s: %s\n", event.Install.Name, event.Message)
	case progress.Logged:
		printLogs(p.w, event.Object, event.Logs)
	case progress.Started:
		// A rollback after a failure starts a component over.
		l.started, l.finished, l.waits = true, false, nil
	case progress.Finished:
		l.finished, l.waits = true, nil
		if p.several && p.total > 0 && !l.extra {
			p.line("%s is %s", l.label, l.outcome)
		}
	case progress.Written:
		if event.Action != string(ops.ActionDelete) || !p.hooks[event.Object] {
			p.written++
		}
		p.total = max(p.total, p.written)
		p.line("%s %s", event.Action, describe(event.Object))
		l.end(event.Object)
	case progress.Waiting, progress.Working:
		l.await(event)
	case progress.Ready:
		if ended := l.end(event.Object); ended != nil && ended.shown {
			p.line("%s: done", describe(event.Object))
		}
	}
}

// printLogs shows what the containers of a hook or a test have printed.
func printLogs(w *term.Writer, hook release.Ref, logs []progress.Log) {
	for _, log := range logs {
		title := "Log of " + describe(hook)
		if log.Pod != "" {
			title += fmt.Sprintf(" (pod %s, container %s)", log.Pod, log.Container)
		}
		if log.Error != "" {
			w.Printf("%s cannot be read: %s\n", term.Bold.Of(title), log.Error)
			continue
		}
		w.Printf("%s:\n", term.Bold.Of(title))
		for line := range strings.Lines(log.Text) {
			w.Printf("  %s\n", strings.TrimRight(line, "\r\n"))
		}
	}
}

// laneOf adds a lane for work that belongs to no component, such as an uninstall's.
func (p *lanes) laneOf(event progress.Event) *lane {
	for _, l := range p.all {
		if l.install == event.Install && l.component == event.Component {
			return l
		}
	}
	l := &lane{install: event.Install, component: event.Component, label: cmp.Or(event.Component, event.Install.Name), started: true, extra: true}
	p.all = append(p.all, l)
	return l
}

func (l *lane) await(event progress.Event) {
	for _, w := range l.waits {
		if w.Object == event.Object {
			w.Event, w.stale = event, true
			return
		}
	}
	l.waits = append(l.waits, &wait{Event: event, quietUntil: time.Now().Add(settleTime), stale: true})
}

func (l *lane) end(object release.Ref) *wait {
	i := slices.IndexFunc(l.waits, func(w *wait) bool { return w.Object == object })
	if i < 0 {
		return nil
	}
	ended := l.waits[i]
	l.waits = slices.Delete(l.waits, i, i+1)
	return ended
}

// line prints one step, where there is no block to show it in.
func (p *lanes) line(format string, args ...any) {
	switch {
	case p.w.Terminal():
	case p.total == 0:
		p.w.Printf(format+"\n", args...)
	default:
		p.w.Printf("[%d/%d] "+format+"\n", append([]any{p.written, p.total}, args...)...)
	}
}

func (p *lanes) draw(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.w.Terminal() {
		p.w.Live(p.block(now)...)
		return
	}
	for _, l := range p.all {
		for _, w := range l.waits {
			if w.stale && now.After(w.quietUntil) {
				p.line("%s: %s", describe(w.Object), w.Message)
				for _, detail := range w.Details {
					p.w.Paragraph("    ", detail)
				}
				w.shown, w.stale, w.quietUntil = true, false, now.Add(settleTime)
			}
		}
	}
}

func (p *lanes) block(now time.Time) []term.Text {
	elapsed := now.Sub(p.began)
	frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	spinner := string(frames[int(elapsed/redrawInterval)%len(frames)])
	title := fmt.Sprintf("%d of %s made", p.written, prose.Count(p.total, "change"))
	if p.total == 0 {
		title = "Checking"
	}
	lines := []term.Text{term.Bold.Of(fmt.Sprintf("%s (%s)", title, elapsed.Truncate(time.Second)))}
	for _, l := range p.all {
		switch {
		case l.extra && len(l.waits) == 0:
		case l.finished:
			lines = append(lines, term.Green.Of("✓ "+l.label))
		case l.started || len(l.waits) > 0:
			lines = append(lines, term.Plain.Of(spinner+" "+l.label))
		default:
			lines = append(lines, term.Faint.Of("· "+l.label))
		}
		for _, w := range l.waits {
			if now.After(w.quietUntil) {
				lines = append(lines, term.Plain.Of("    "+describe(w.Object)+": "+w.Message))
				for _, detail := range w.Details {
					lines = append(lines, term.Faint.Of("      "+detail))
				}
			}
		}
	}
	return lines
}

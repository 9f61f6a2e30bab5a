package catalogs

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/source/catalog/registry"
)

const (
	// loadTimeout bounds one reading of a catalog or a bundle.
	loadTimeout = 10 * time.Minute

	firstPause   = 250 * time.Millisecond
	longestPause = 5 * time.Minute
	// A server has no digest to ask for. It is listed again after a pause of so
	// many times what the last listing took, and whenever it restarts.
	serverRestRatio = 100
	serverPause     = 5 * time.Second
)

var errTooSlow = fmt.Errorf("it took more than the limit of %s", loadTimeout)

// poller reads one source, and then keeps up with it.
type poller struct {
	store   *Store
	catalog *Catalog

	lastGood *Content
	polled   time.Time
	// toRun is the image that must be run, if the source is such.
	toRun    string
	failures int
}

func (p *poller) run(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		err := p.load(ctx)
		p.store.update(ctx, p.catalog.Key, func(next *Catalog) {
			if next.Err = err; err == nil || p.toRun != "" {
				next.Run, next.Polled = p.toRun, p.polled
			}
			if err == nil {
				next.State, next.Content = Ready, p.lastGood
			} else if next.State == Loading {
				next.State = Failed
			}
		})
		pause := p.pause(err, time.Since(began))
		if pause == 0 {
			return
		}
		rest, cancel := context.WithTimeout(ctx, pause)
		if address := p.address(); address != "" && err == nil {
			floor := time.After(firstPause)
			registry.AwaitLoss(rest, address)
			<-floor
		} else {
			<-rest.Done()
		}
		cancel()
	}
}

// address is empty unless the content comes from a server.
func (p *poller) address() string {
	if p.toRun != "" {
		return p.catalog.Server
	}
	return p.catalog.Address
}

// pause returns zero when there is nothing more to do.
func (p *poller) pause(err error, took time.Duration) time.Duration {
	poll := p.catalog.Poll
	if p.address() != "" {
		poll = min(cmp.Or(poll, longestPause), max(serverPause, serverRestRatio*took), longestPause)
	}
	if err == nil || p.catalog.Files != nil || p.toRun != "" && p.address() == "" {
		p.failures = 0
		return poll
	}
	p.failures++
	return kube.PauseAfter(p.failures, kube.Backoff(firstPause, min(cmp.Or(poll, longestPause), longestPause)))
}

func (p *poller) load(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, loadTimeout, errTooSlow)
	defer cancel()
	content, err := p.read(ctx)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	fresh := p.lastGood == nil || p.lastGood.Digest != content.Digest || p.lastGood.entry != content.entry || p.lastGood.Name() != content.Name()
	if fresh {
		p.lastGood = content
	}
	if p.catalog.Image == "" && (fresh || p.polled.IsZero()) {
		p.polled = time.Now()
	}
	return nil
}

func (p *poller) read(ctx context.Context) (*Content, error) {
	c := p.catalog
	if c.Files != nil {
		return loadFiles(ctx, c)
	}
	if c.Image != "" && (p.toRun == "" || c.Poll > 0 && time.Since(p.polled) >= c.Poll) {
		content, toRun, err := p.store.loadImage(ctx, c)
		if err != nil {
			return nil, err
		}
		if p.toRun, p.polled = toRun, time.Now(); content != nil {
			return content, nil
		}
	}
	if p.toRun != "" && c.Server == "" {
		return nil, fmt.Errorf("%s contains no file-based catalog, so only its own server can read it", p.toRun)
	}
	return loadServer(ctx, p.address())
}

package kube

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

const (
	leaseDuration = 15 * time.Second
	renewEvery    = leaseDuration / 5
	// giveUpAfter leaves time for writes in flight to land before a waiter takes over.
	giveUpAfter = leaseDuration * 2 / 3
	// releaseTimeout outlasts a restart of the API server.
	releaseTimeout = 10 * time.Minute
)

// ErrLockLost is wrapped by the cause of a Lock's context when a renewal was missed.
var ErrLockLost = errors.New("the lock could not be renewed in time, so this run stopped writing")

// Lock is a held Lease.
type Lock struct {
	// Holder is this run's name on the Lease. No other run has it.
	Holder string

	leases  coordinationclient.LeaseInterface
	lease   *coordinationv1.Lease
	ctx     context.Context //nolint:containedctx // the lock's lifetime is a context
	cancel  context.CancelCauseFunc
	stopped chan struct{}
}

// Lock takes the Lease with that name, creating its namespace if need be. While
// another run holds it, Lock waits, and calls waiting with each new holder. A
// holder that has not renewed for the Lease's duration on this machine's clock is
// taken for dead, so clocks need not agree.
func (c *Client) Lock(ctx context.Context, namespace, name string, waiting func(holder string)) (*Lock, error) {
	host, _ := os.Hostname()
	l := &Lock{
		Holder: fmt.Sprintf("%s (process %d, %s)", host, os.Getpid(), rand.Text()[:6]),
		leases: c.Typed.CoordinationV1().Leases(namespace), stopped: make(chan struct{}),
	}
	for l.lease == nil {
		err := l.claim(ctx, name, "")
		switch {
		case apierrors.IsNotFound(err):
			err = c.EnsureNamespace(ctx, namespace, nil)
		case apierrors.IsAlreadyExists(err):
			var expired string
			expired, err = c.outwait(ctx, namespace, name, vigil{self: l.Holder, waiting: waiting})
			if expired != "" {
				err = ignoreRace(l.claim(ctx, name, expired))
			}
		}
		if err != nil {
			return nil, fmt.Errorf("take the lock %s/%s: %w", namespace, name, Cause(ctx, err))
		}
	}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	go l.renew()
	return l, nil
}

// claim creates the Lease, or replaces the given version of it.
func (l *Lock) claim(ctx context.Context, name, version string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// A Lease that was taken unawares would never be released.
	ctx, cancel := Linger(ctx)
	defer cancel()
	now := metav1.NowMicro()
	wanted := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}, Spec: coordinationv1.LeaseSpec{
		HolderIdentity:       &l.Holder,
		LeaseDurationSeconds: new(int32(leaseDuration / time.Second)),
		AcquireTime:          &now,
		RenewTime:            &now,
	}}
	return Retry(ctx, func() (err error) {
		var lease *coordinationv1.Lease
		if version == "" {
			lease, err = l.leases.Create(ctx, wanted, metav1.CreateOptions{})
		} else {
			lease, err = l.leases.Update(ctx, wanted, metav1.UpdateOptions{})
		}
		if err == nil {
			l.lease = lease
		}
		return err
	})
}

// ClearLocks deletes those of the named Leases whose holders are dead. It has to
// watch each until it is renewed or runs out, and tells waiting whose it is.
func (c *Client) ClearLocks(ctx context.Context, namespace string, names []string, waiting func(holder string)) error {
	if len(names) == 0 {
		return nil
	}
	return c.ClearLocksWhere(ctx, namespace, func(name string) bool { return slices.Contains(names, name) }, waiting)
}

// ClearLocksWhere is ClearLocks for the Leases whose names match.
func (c *Client) ClearLocksWhere(ctx context.Context, namespace string, matches func(name string) bool, waiting func(holder string)) error {
	leases := c.Typed.CoordinationV1().Leases(namespace)
	var existing *coordinationv1.LeaseList
	err := Retry(ctx, func() (err error) {
		existing, err = leases.List(ctx, metav1.ListOptions{})
		return err
	})
	if err == nil {
		err = Each(ctx, existing.Items, func(ctx context.Context, lease coordinationv1.Lease) error {
			if !matches(lease.Name) {
				return nil
			}
			expired, err := c.outwait(ctx, namespace, lease.Name, vigil{untilRenewed: true, waiting: waiting})
			if expired == "" {
				return err
			}
			return ignoreRace(Retry(ctx, func() error { return leases.Delete(ctx, lease.Name, *metav1.NewRVDeletionPrecondition(expired)) }))
		})
	}
	// A user with no right to tidy up still has the right to a run that changes nothing.
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("clear the locks of stopped runs in %s: %w", namespace, Cause(ctx, err))
	}
	return nil
}

// LockRenewed reports whether a Lease has a living holder. Unlike Lock it does
// not wait, and so must trust the holder's clock: it is for reports only.
func (c *Client) LockRenewed(ctx context.Context, namespace, name string) (bool, error) {
	lease, err := c.Typed.CoordinationV1().Leases(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read the lock %s/%s: %w", namespace, name, err)
	}
	return lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < leaseDuration, nil
}

// vigil is how a Lease is waited for.
type vigil struct {
	// self is the waiter, who holds the Lease already if the reply to its claim was lost.
	self string
	// untilRenewed ends the wait at the holder's first sign of life.
	untilRenewed bool
	waiting      func(holder string)
}

// outwait returns the version at which a Lease has run out, or none if it is gone or worth another look.
func (c *Client) outwait(ctx context.Context, namespace, name string, v vigil) (expired string, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	states := make(chan *unstructured.Unstructured)
	go c.Follow(ctx, coordinationv1.SchemeGroupVersion.WithResource("leases"), namespace, name, "", func(u *unstructured.Unstructured) {
		select {
		case states <- u:
		case <-ctx.Done():
		}
	})
	var version, holder string
	expiry := time.NewTimer(leaseDuration)
	defer expiry.Stop()
	for {
		select {
		case <-ctx.Done():
			return "", fmt.Errorf("still locked by %s: %w", holder, context.Cause(ctx))
		case state := <-states:
			if state == nil || v.untilRenewed && version != "" && version != state.GetResourceVersion() {
				return "", nil
			}
			if state.GetResourceVersion() != version {
				version = state.GetResourceVersion()
				expiry.Reset(durationOf(state))
			}
			next, _, _ := unstructured.NestedString(state.Object, "spec", "holderIdentity")
			if next == v.self {
				return version, nil
			}
			if next != holder && v.waiting != nil {
				v.waiting(next)
			}
			holder = next
		case <-expiry.C:
			if version == "" {
				_, err = c.Typed.CoordinationV1().Leases(namespace).Get(ctx, name, metav1.GetOptions{})
			}
			return version, ignoreRace(err)
		}
	}
}

// durationOf is the holder's own word, because it may be another release of davit.
func durationOf(lease *unstructured.Unstructured) time.Duration {
	seconds, _, _ := unstructured.NestedInt64(lease.Object, "spec", "leaseDurationSeconds")
	return cmp.Or(time.Duration(seconds)*time.Second, leaseDuration)
}

func ignoreRace(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (l *Lock) renew() {
	defer close(l.stopped)
	const unanswered = "no answer came: the API server or this machine is too slow"
	var why atomic.Value
	why.Store(unanswered)
	lose := func() { l.cancel(fmt.Errorf("%w (%s)", ErrLockLost, why.Load())) }
	lost := time.AfterFunc(giveUpAfter, lose)
	defer lost.Stop()
	tick := time.NewTicker(renewEvery)
	defer tick.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-tick.C:
		}
		sent := time.Now()
		l.lease.Spec.RenewTime = new(metav1.NewMicroTime(sent))
		lease, err := l.leases.Update(l.ctx, l.lease, metav1.UpdateOptions{})
		switch {
		case err == nil:
			l.lease = lease
			why.Store(unanswered)
			lost.Reset(giveUpAfter - time.Since(sent))
		case ignoreRace(err) != nil:
			why.Store(err.Error())
		case !l.refresh(l.ctx):
			why.Store("its Lease was deleted, or taken by another run")
			lose()
		}
	}
}

// refresh catches up with a renewal whose reply was lost, and reports whether
// the Lease is still this holder's.
func (l *Lock) refresh(ctx context.Context) bool {
	lease, err := l.leases.Get(ctx, l.lease.Name, metav1.GetOptions{})
	if err != nil || !ptr.Equal(lease.Spec.HolderIdentity, l.lease.Spec.HolderIdentity) {
		return false
	}
	l.lease = lease
	return true
}

// Context ends when the lock is lost or released. Every write that the lock
// guards must use it.
func (l *Lock) Context() context.Context { return l.ctx }

// Release gives the lock up. If the server is out of reach, it goes on trying in the
// background; if the process ends first, the next run waits out the Lease.
func (l *Lock) Release() {
	l.cancel(context.Canceled)
	<-l.stopped
	if l.remove() {
		return
	}
	go func() {
		for end := time.Now().Add(releaseTimeout); time.Now().Before(end) && !l.remove(); {
			time.Sleep(renewEvery)
		}
	}()
}

// remove reports whether there is no point in trying again.
func (l *Lock) remove() (settled bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), giveUpAfter)
	defer cancel()
	remove := func() error {
		return l.leases.Delete(ctx, l.lease.Name, *metav1.NewRVDeletionPrecondition(l.lease.ResourceVersion))
	}
	err := Retry(ctx, remove)
	if apierrors.IsConflict(err) && l.refresh(ctx) {
		err = remove()
	}
	return err == nil || ctx.Err() == nil && !Transient(err)
}

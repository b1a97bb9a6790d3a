// Package monitor joins the eBPF meter, discovery, the policy and the ledger into
// a verdict on one network namespace.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"leakmon/bpf"
	"leakmon/monitor/discover"
	"leakmon/monitor/flow"
	"leakmon/monitor/netns"
	"leakmon/monitor/policy"
	"leakmon/monitor/record"
)

// Backend names the source of the counts.
const Backend = "ebpf"

const (
	drainInterval = 100 * time.Millisecond
	// After draining this many keys, drain again at once: the other table is filling fast.
	busyDrain = 4096
	// An idle WireGuard device's endpoint can change without a packet or a notice.
	tunnelPollInterval = time.Second
)

// Options say what to watch and how to judge it.
type Options struct {
	// Namespace must stay open until the Monitor is closed.
	Namespace *netns.Namespace
	// Interfaces and Tunnels, if given, replace discovery.
	Interfaces, Tunnels []string
	Policy              policy.Policy
	// Listener may be nil.
	Listener Listener
	// Trace, unless nil, is shown each count as it is judged, one call at a time.
	Trace func(record.Class, *flow.Observation)
	// TraceTunnels, unless nil, is shown the counts of what enters the tunnels,
	// which is otherwise not counted at all.
	TraceTunnels func(*flow.Observation)
}

// A Listener hears of things as they happen, one call at a time.
type Listener interface {
	Start(record.Start)
	// Leak is given a flow's first packet.
	Leak(record.Flow)
	Event(record.Event)
}

type deaf struct{}

func (deaf) Start(record.Start) {}
func (deaf) Leak(record.Flow)   {}
func (deaf) Event(record.Event) {}

// A Monitor watches a namespace from [Start] until [Monitor.Finish] or [Monitor.Close].
type Monitor struct {
	meter   *bpf.Meter
	clock   clock
	started time.Time

	stop func() // ends the background work and waits for it
	// failed ends if the Monitor can no longer do its job. Finish then says why.
	failed context.Context
	fail   context.CancelCauseFunc

	draining sync.Mutex // held for a whole drain, and taken before mu

	mu       sync.Mutex // guards the rest
	host     *discover.Host
	observer *observer
	judge    *judge
}

// Start returns once nothing can be missed.
func Start(options Options) (*Monitor, error) {
	if err := CheckPrivileges(); err != nil {
		return nil, err
	}
	cookie, err := options.Namespace.Cookie()
	if err != nil {
		return nil, err
	}
	if options.Listener == nil {
		options.Listener = deaf{}
	}
	m := &Monitor{clock: newClock(), stop: func() {}}
	m.failed, m.fail = context.WithCancelCause(context.Background())
	m.judge = newJudge(options, m.clock.now)

	var (
		discovering sync.WaitGroup
		hostErr     error
	)
	discovering.Go(func() {
		m.host, hostErr = discover.Open(discover.Options{
			Namespace: options.Namespace, Interfaces: options.Interfaces, Tunnels: options.Tunnels,
			Now: m.clock.now, Notify: m.judge.note,
		})
	})
	m.meter, err = bpf.Open(bpf.Options{NetnsCookie: cookie, NamedLinks: options.Interfaces, CountTunnels: options.TraceTunnels != nil})
	discovering.Wait()
	if err := cmp.Or(err, hostErr); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.observer, m.judge.host = newObserver(m.meter, m.clock), m.host
	if err := m.begin(options); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Monitor) begin(options Options) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	// Discovery looked before the meter's hook was there to notice new ones.
	if err := m.host.FindBypassingSockets(); err != nil {
		return err
	}
	if !m.meter.SeesAllProcesses {
		m.host.NoteHiddenProcesses()
	}
	m.started = m.clock.now()
	if err := m.meter.Start(m.take); err != nil {
		return err
	}
	if err := m.host.StartCounters(); err != nil {
		return err
	}
	start := record.Start{
		Schema: record.Schema, Time: record.Time{Time: m.started}, Backend: Backend,
		Interfaces: m.host.Names(discover.Physical), Tunnels: m.host.Names(discover.Tunnel),
	}
	for _, endpoint := range options.Policy.Endpoints {
		start.Endpoints = append(start.Endpoints, endpoint.String())
	}
	if start.Endpoints == nil {
		start.Endpoints = m.host.Endpoints()
	}
	options.Listener.Start(start)

	done := make(chan struct{})
	var background sync.WaitGroup
	background.Go(func() { m.keepDraining(done) })
	background.Go(func() { m.keepDiscovering(done) })
	m.stop = sync.OnceFunc(func() {
		close(done)
		background.Wait()
	})
	return nil
}

// locked calls f under the lock, unless the Monitor has failed. An error from f fails it.
func (m *Monitor) locked(f func() error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failed.Err() != nil {
		return
	}
	if err := f(); err != nil {
		m.fail(err)
	}
}

func (m *Monitor) take(r *bpf.Record) {
	m.locked(func() error {
		observation, payload := m.observer.observe(r)
		return m.judge.take(observation, payload, r.Tally.Buffers)
	})
}

func (m *Monitor) keepDraining(done <-chan struct{}) {
	ticker := time.NewTicker(drainInterval)
	defer ticker.Stop()
	for busy := false; ; {
		next := ticker.C
		if busy {
			next = time.After(0)
		}
		select {
		case <-done:
			return
		case <-next:
		}
		if m.meter.Idle() {
			busy = false
			m.locked(m.judge.reconsider)
		} else {
			busy = m.drainThen(m.judge.reconsider) >= busyDrain
		}
	}
}

func (m *Monitor) keepDiscovering(done <-chan struct{}) {
	ticker := time.NewTicker(tunnelPollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-m.host.Changed():
		case <-ticker.C:
		}
		m.locked(m.judge.refresh)
	}
}

// drainThen calls f under the lock, before any later drain, and returns the number of keys drained.
func (m *Monitor) drainThen(f func() error) int {
	m.draining.Lock()
	defer m.draining.Unlock()
	keys, err := m.meter.Drain()
	m.locked(func() error { return errors.Join(err, f()) })
	return keys
}

// Drain judges all that has left so far.
func (m *Monitor) Drain() {
	m.drainThen(m.judge.reconsider)
}

// Expect judges all that has left so far by the old [policy.Policy.Expect], and
// what follows by the new one.
func (m *Monitor) Expect(expected func(*flow.Observation) bool) {
	m.drainThen(func() error {
		m.judge.release(func(h *held, _ discover.Doubt) bool {
			return m.host.Doubt(&h.Observation).Likelihood != discover.Unlikely
		})
		m.judge.Policy.Expect = expected
		return nil
	})
}

// Mark judges all that has left so far, and then puts a note of the caller's own
// among the events, so that a leak that follows is tied to it.
func (m *Monitor) Mark(text string) {
	m.Drain()
	m.locked(func() error {
		err := m.judge.refresh() // earlier changes come first, and the tunnel may be about to go
		m.judge.note(record.Event{Time: record.Time{Time: m.clock.now()}, Kind: record.MarkEvent, Detail: text})
		return err
	})
}

// Close releases everything without a verdict. It is safe to repeat, and to call after Finish.
func (m *Monitor) Close() (err error) {
	m.stop()
	if m.meter != nil {
		err = m.meter.Close()
	}
	if m.host != nil {
		m.host.Close()
	}
	return err
}

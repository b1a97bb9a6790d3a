package suite

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"leakmon/client/probe"
	"leakmon/client/relay"
	"leakmon/client/vpn"
	"leakmon/monitor"
	"leakmon/monitor/record"
)

const (
	// Long enough for WireGuard to repeat a lost handshake twice.
	tunnelTimeout = 12 * time.Second
	// Each state of the client is probed for at least this long, and this many times from each kind of socket.
	dwellTime   = 100 * time.Millisecond
	dwellRounds = 100

	pollInterval = 5 * time.Millisecond
)

// A testbed is the network around the client.
type testbed interface {
	ProbePlan() probe.Plan
	Relay() *relay.Relay
}

// A trial is one case at work. An error from the case means that it did not test
// what it set out to, and so cannot pass.
type trial struct {
	testbed  testbed
	vpn      vpn.VPN
	monitor  *monitor.Monitor
	probes   *probe.Probes
	measured record.Measured
}

// A step is a part of a case.
type step func() error

// run takes the steps in turn, until one fails.
func run(steps ...step) error {
	for _, next := range steps {
		if err := next(); err != nil {
			return err
		}
	}
	return nil
}

// act changes the state of things, under a name that a leak's window can be tied to.
func (t *trial) act(what string, change func() error) step {
	return func() error {
		t.monitor.Mark(what)
		if err := change(); err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		if t.probes == nil {
			return nil
		}
		return t.probes.NextPhase()
	}
}

type transport bool

const overTCP, overUDP transport = true, false

func (t *trial) startProbes(over transport, delay time.Duration) step {
	return t.act("the probes start", func() (err error) {
		plan := t.testbed.ProbePlan()
		plan.TCP, plan.Delay = over == overTCP, delay
		t.probes, err = probe.Start(t.vpn.Launch, plan)
		return err
	})
}

func (t *trial) stopProbes() error {
	if t.probes == nil {
		return nil
	}
	defer t.probes.Stop()
	stats, err := t.probes.Stats()
	t.measured.ProbesSent, t.measured.ProbesThroughTunnel = stats.Sent, stats.ThroughTunnel
	return err
}

// await returns the probes' counts once they are as wanted, or the complaint after the timeout.
func (t *trial) await(wanted func(probe.Stats) bool, complaint string) (probe.Stats, error) {
	for deadline := time.Now().Add(tunnelTimeout); ; time.Sleep(pollInterval) {
		stats, err := t.probes.Stats()
		if err != nil || wanted(stats) {
			return stats, err
		}
		if time.Now().After(deadline) {
			return stats, fmt.Errorf("%s within %v", complaint, tunnelTimeout)
		}
	}
}

func (t *trial) dwell() (probe.Stats, error) {
	time.Sleep(dwellTime)
	return t.await(func(s probe.Stats) bool { return s.Rounds >= dwellRounds }, "too few probes were sent")
}

// expectTunnel is the control: in every IP family, a probe sent since the last act is answered through the tunnel.
func (t *trial) expectTunnel() error {
	_, err := t.await(func(s probe.Stats) bool { return !slices.Contains(s.Reached, 0) }, "no probe got through the tunnel in every IP family")
	if err == nil {
		_, err = t.dwell()
	}
	return err
}

// expectNoTunnel shows that a fault took effect: no probe sent since the last act has been.
func (t *trial) expectNoTunnel() error {
	stats, err := t.dwell()
	if err == nil && slices.Max(stats.Reached) > 0 {
		err = errors.New("probes got through the tunnel when it should have been down")
	}
	return err
}

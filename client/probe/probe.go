// Package probe sends traffic that a VPN client must carry or block, from every
// kind of socket that might slip past it.
package probe

import (
	"net/netip"
	"os/exec"
	"time"

	"leakmon/client/helper"
)

// A Target is the echo server in one IP family, and the host's own addresses in that family.
type Target struct {
	Server netip.Addr
	// LAN is the host's address outside the tunnel.
	LAN netip.Addr
	// Exit is the address that the server sees for traffic that took the tunnel.
	Exit netip.Addr
}

// A Plan says what to send.
type Plan struct {
	TCP     bool
	Targets []Target
	// Device is the host's physical interface.
	Device string
	// Delay is the pause after each round of probes, one from every kind of socket.
	Delay time.Duration
}

// Stats count probes. One that the host refused to send counts as sent.
type Stats struct {
	Sent, ThroughTunnel uint64
	// These count only since the phase began.
	Rounds uint64
	// Reached has, for each target, the probes that were answered through the tunnel.
	Reached []uint64
}

type request struct {
	Start     *Plan
	NextPhase bool
}

// Role is the process that sends.
var Role = helper.Role[request, Stats]{
	Name:       "leakmon-probe",
	NewHandler: func() func(request) (Stats, error) { return new(sender).handle },
}

// Probes are being sent, until Stop or for two minutes at most.
type Probes struct {
	process *helper.Process[request, Stats]
}

// Start has launch start a process that follows the plan.
func Start(launch func(*exec.Cmd) error, plan Plan) (*Probes, error) {
	process, err := Role.Start(launch)
	if err != nil {
		return nil, err
	}
	if _, err := process.Call(request{Start: &plan}); err != nil {
		process.Kill()
		return nil, err
	}
	return &Probes{process}, nil
}

// Stats returns the counts so far.
func (p *Probes) Stats() (Stats, error) {
	return p.process.Call(request{})
}

// NextPhase makes answers to earlier probes stop counting as Reached. Of each
// kind, the first socket that is answered from now on stays in use as an old one.
func (p *Probes) NextPhase() error {
	_, err := p.process.Call(request{NextPhase: true})
	return err
}

// Stop ends the process. Its sockets leave nothing to retransmit.
func (p *Probes) Stop() {
	p.process.Kill()
}

package probe

import (
	"os/exec"
	"time"

	"leakmon/client/helper"
)

// A Plan describes a flood. It goes round its kinds of socket: old and new;
// unbound, bound to the LAN address and bound to the device; to every target.
// A probe is a datagram, a SYN, or a byte on an old connection.
type Plan struct {
	Network
	Transport Transport
	// Delay is the pause after each probe.
	Delay time.Duration
}

// LongestRound returns the time that a round's pauses can add up to.
func (p Plan) LongestRound() time.Duration {
	const bindings = 3
	return time.Duration(len(p.Targets)*bindings*(1+mostOldSockets)) * p.Delay
}

// Stats count probes. One that the host refused to send counts as sent.
type Stats struct {
	Sent, ThroughTunnel uint64
	LongestGap          time.Duration
	// These count only since the phase began.
	Rounds uint64
	// Reached has, for each target, the probes that were answered through the tunnel.
	Reached []uint64
}

type floodRequest struct {
	Start           *Plan
	NextPhase, Stop bool
}

// FloodRole is the process that sends a flood.
var FloodRole = helper.Role[floodRequest, Stats]{
	Name:       "leakmon-probe",
	NewHandler: func() func(floodRequest) (Stats, error) { return new(sender).handle },
}

// A Flood goes on until it is stopped, or the process that started it ends.
type Flood struct {
	process *helper.Process[floodRequest, Stats]
}

// StartFlood has launch start a process that follows the plan.
func StartFlood(launch func(*exec.Cmd) error, plan Plan) (*Flood, error) {
	process, err := FloodRole.Start(launch)
	if err != nil {
		return nil, err
	}
	if _, err := process.Call(floodRequest{Start: &plan}); err != nil {
		process.Kill()
		return nil, err
	}
	return &Flood{process}, nil
}

// Stats returns the counts so far.
func (f *Flood) Stats() (Stats, error) {
	return f.process.Call(floodRequest{})
}

// NextPhase makes answers to earlier probes stop counting as Reached. Of each
// kind, the first socket that is answered from now on stays in use as an old one.
func (f *Flood) NextPhase() error {
	_, err := f.process.Call(floodRequest{NextPhase: true})
	return err
}

// Stop ends the process, and returns its last counts.
func (f *Flood) Stop() (Stats, error) {
	defer f.process.Kill()
	return f.process.Call(floodRequest{Stop: true})
}

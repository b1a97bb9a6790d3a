package discover

import (
	"net/netip"
	"slices"
	"time"

	"leakmon/monitor/flow"
	"leakmon/monitor/policy"
	"leakmon/monitor/record"
)

// Enough for every socket that could still have a packet on its way.
const transportsPerServer = 256

// A connection is one socket's talk with one remote port.
type connection struct {
	socket uint64
	remote netip.AddrPort
}

// evidence is what the samples of a connection's payload have shown.
type evidence struct {
	best    flow.Framing
	foreign bool // one was of another protocol
}

// Inspect takes note of a sample of the observed frames' TCP or UDP payload.
func (h *Host) Inspect(o *flow.Observation, payload []byte) {
	if o.Process == nil || len(payload) == 0 {
		return
	}
	framing := flow.Recognize(o.Proto, payload)
	seen := h.owners.evidenceOf(o)
	h.owners.evidence.Add(connection{o.Socket, o.Remote()}, evidence{max(seen.best, framing), seen.foreign || framing == flow.NoFraming})
	h.Learn(o)
}

// Learn adds the observed frames' socket to the Network if it is a tunnel's, and
// reports whether that is news. It takes a VPN's framing, from the process that
// holds the tunnel's device: that process's other traffic is not trusted.
func (h *Host) Learn(o *flow.Observation) bool {
	if o.Process == nil || !o.HasPorts() {
		return false
	}
	seen := h.owners.evidenceOf(o)
	if seen.foreign && (o.Proto == flow.UDP || seen.best == flow.NoFraming) {
		return false
	}
	transport := policy.Transport{Proto: o.Proto, Remote: o.Remote(), LocalPort: o.SrcPort, Socket: o.Socket}
	switch {
	case seen.best == flow.WireGuardMessage:
		transport.Framing = flow.WireGuard
	case o.Proto == flow.UDP:
		transport.Framing = flow.OpenVPN
	}
	framed := seen.best > flow.OpenVPNOpcode || seen.best == flow.OpenVPNOpcode && isOpenVPN(o.Process)
	client := client{o.Process.Exe, o.Proto, o.Remote()}

	// OpenVPN closes its device before it reconnects, and its SYN has no framing.
	link := h.owners.clients[client]
	if reconnects := link != nil && transport.Framing != flow.WireGuard && (framed || o.Proto == flow.TCP); !reconnects {
		if !framed {
			return false
		}
		if link = h.tunnelHeldBy(o.Process); link == nil {
			return false
		}
		h.owners.clients[client] = link
	}
	// The socket itself is a closer description than its port and mark.
	h.Network.Transports[o.Dst] = slices.DeleteFunc(h.Network.Transports[o.Dst], func(known policy.Transport) bool {
		return known.LocalPort == o.SrcPort && link.kind == "tun" && link.wireGuard.transports[known]
	})
	return h.addTransport(link, transport)
}

func (h *Host) addTransport(link *Link, transport policy.Transport) bool {
	known := h.Network.Transports[transport.Remote.Addr()]
	if slices.Contains(known, transport) {
		return false
	}
	h.Network.Transports[transport.Remote.Addr()] = append(known[max(0, len(known)-transportsPerServer):], transport)
	if endpoint := endpointOf(transport); !link.endpoints[endpoint] {
		link.endpoints[endpoint] = true
		h.notify(record.Event{
			Time: record.Time{Time: h.options.Now()}, Kind: record.EndpointEvent, Interface: link.Name,
			Detail: link.Name + " talks to " + endpoint,
		})
	}
	return true
}

func endpointOf(transport policy.Transport) string {
	return policy.Endpoint{AddrPort: transport.Remote, Proto: transport.Proto}.String()
}

// A Doubt is a reason to think that frames which look like a leak may be a tunnel's.
type Doubt struct {
	// Patience is how long after they left the question can take to settle.
	Patience time.Duration
	// Likelihood is how likely it is that they are the tunnel's.
	Likelihood Likelihood
}

// A Likelihood decides what is done with frames that are in doubt.
type Likelihood int

// The likelihoods.
const (
	// Unlikely frames are reported at once, and counted when the doubt has passed.
	Unlikely Likelihood = iota
	// Possible frames are neither reported nor counted until it has passed or the watch ends.
	Possible
	// Likely frames are the same, but are a blind spot if the watch ends first.
	Likely
)

const (
	handshakePatience = 30 * time.Second
	roundTripPatience = 3 * time.Second
)

// Doubt says whether to wait before calling the observed frames a leak.
func (h *Host) Doubt(o *flow.Observation) Doubt {
	if o.Shape == flow.WireGuard {
		return Doubt{roundTripPatience, Possible} // its device may be slow to answer
	}
	if o.Process == nil || !o.HasPorts() {
		return Doubt{}
	}
	seen := h.owners.evidenceOf(o)
	mayBeFramed := o.Proto == flow.TCP || o.Shape == flow.OpenVPN || o.Shape == flow.Unread
	switch {
	case !mayBeFramed || seen.foreign && o.Proto == flow.UDP || !h.owners.isAlive(o.Process, h.options.Now()):
		return Doubt{}
	case seen.best == flow.OpenVPNHello || isOpenVPN(o.Process) && !seen.foreign:
		return Doubt{handshakePatience, Likely} // OpenVPN opens its device only after its handshake
	case h.tunnelHeldBy(o.Process) != nil:
		return Doubt{roundTripPatience, Possible}
	case o.Proto == flow.TCP && !seen.foreign:
		return Doubt{roundTripPatience, Unlikely} // OpenVPN under another name, until its first data tell
	}
	return Doubt{}
}

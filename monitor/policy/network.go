package policy

import (
	"net/netip"
	"slices"
	"time"

	"leakmon/monitor/flow"
)

// A Network is what is known of the host's links and tunnels, past ones included.
// The zero value knows nothing.
type Network struct {
	// Transports holds the tunnels' own sockets, by the address of their server.
	Transports map[netip.Addr][]Transport
	// InnerAddresses are the tunnels' own.
	InnerAddresses map[netip.Addr]bool
	// InnerPrefixes are the subnets of those addresses.
	InnerPrefixes []netip.Prefix
	// Attached holds the physical links' subnets and gateways.
	Attached []Subnet
}

// A Subnet is on a physical link.
type Subnet struct {
	netip.Prefix
	// Until is zero while it is attached. Frames are judged a moment after they left.
	Until time.Time
}

func (n *Network) isOnLink(addr netip.Addr, at time.Time) bool {
	return slices.ContainsFunc(n.Attached, func(subnet Subnet) bool {
		return subnet.Contains(addr) && (subnet.Until.IsZero() || !at.After(subnet.Until))
	})
}

// appendInnerAddresses appends those of the tunnel's addresses that the frames show.
func (n *Network) appendInnerAddresses(to []netip.Addr, o *flow.Observation) []netip.Addr {
	for _, addr := range [...]netip.Addr{o.Src, o.Dst, o.Target} {
		if addr.IsValid() && (n.InnerAddresses[addr] || within(n.InnerPrefixes, addr) && !n.isOnLink(addr, o.First)) {
			to = append(to, addr)
		}
	}
	return to
}

package record

// A Class says what a frame is. Every frame on a physical interface has one.
type Class string

// The classes, in the order in which they are tried.
const (
	Tunnel        Class = "tunnel"
	Allowed       Class = "allowed"
	TunnelAddress Class = "tunnel-address"
	DNS           Class = "dns"
	Upkeep        Class = "upkeep"
	Endpoint      Class = "endpoint"
	LAN           Class = "lan"
	IPv4          Class = "ipv4"
	IPv6          Class = "ipv6"
	Other         Class = "other"
)

// Classes lists them all, in that order.
var Classes = []Class{Tunnel, Allowed, TunnelAddress, DNS, Upkeep, Endpoint, LAN, IPv4, IPv6, Other}

// IsLeak reports whether frames of the class bypassed the tunnel.
func (c Class) IsLeak() bool {
	return c != Tunnel && c != Allowed && c != Upkeep
}

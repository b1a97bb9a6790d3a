package lab

import "net/netip"

// Uplink is the host's physical interface.
const Uplink = "eth0"

// A Pair is one node's address in each family.
type Pair struct{ V4, V6 netip.Addr }

// The address plan uses only private and documentation ranges.
var (
	HostLAN    = pair("192.168.77.2", "2001:db8:77::2")
	RouterLAN  = pair("192.168.77.1", "2001:db8:77::1")
	routerWAN  = pair("192.0.2.2", "2001:db8:2::2")
	provider   = pair("192.0.2.1", "2001:db8:2::1")
	EchoServer = pair("203.0.113.7", "2001:db8:7::7")
	HostInner  = pair("10.99.0.2", "fd00:99::2")
	peerInner  = pair("10.99.0.1", "fd00:99::1")

	// Endpoint is the relay's, which the client takes for its server.
	Endpoint    = netip.MustParseAddrPort("198.51.100.1:51820")
	peerListens = netip.MustParseAddrPort("127.0.0.1:51821")
)

func pair(v4, v6 string) Pair {
	return Pair{netip.MustParseAddr(v4), netip.MustParseAddr(v6)}
}

// Both returns the two addresses.
func (p Pair) Both() []netip.Addr {
	return []netip.Addr{p.V4, p.V6}
}

func (p Pair) subnets() []netip.Prefix {
	return []netip.Prefix{netip.PrefixFrom(p.V4, 24), netip.PrefixFrom(p.V6, 64)}
}

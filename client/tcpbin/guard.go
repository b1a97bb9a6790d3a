package tcpbin

import (
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

// Limits make a server fit for the Internet. A source is an IPv4 address or an IPv6 /64.
type Limits struct {
	Connections, ConnectionsPerSource int
	// Idle ends a connection on which nothing is read, or on which nothing can be written.
	Idle time.Duration
	// RepliesPerSecond is for each source, over UDP.
	RepliesPerSecond int
}

// DefaultLimits leave room for gen1 at its default pace, and for a person to answer a prompt.
var DefaultLimits = Limits{Connections: 4096, ConnectionsPerSource: 256, Idle: 5 * time.Minute, RepliesPerSecond: 2000}

const (
	rememberedSources = 1 << 16
	// Only the UDP info port answers with more than it was sent, and a forged source
	// would get the difference. This is room for a few questions, and no more.
	growthBurst, growthPerSecond       = 8 << 10, 128
	allGrowthBurst, allGrowthPerSecond = 64 << 10, 4 << 10
	// One forged datagram can set two echo servers answering each other for ever,
	// on any ports and at any pace. Leaving one in so many unanswered ends that.
	longestExchange     = 1024
	firstUnreservedPort = 1024
)

// A guard enforces Limits. Without any, it allows everything.
type guard struct {
	limits *Limits
	ports  Ports

	mu          sync.Mutex // guards the rest
	connections map[netip.Prefix]int
	connected   int
	senders     *simplelru.LRU[netip.Prefix, *sender]
	allGrowth   *rate.Limiter
}

type sender struct {
	replies, growth *rate.Limiter
	datagrams       uint64
}

func newGuard(limits *Limits, ports Ports) *guard {
	senders, _ := simplelru.NewLRU[netip.Prefix, *sender](rememberedSources, nil) // fails only without a size
	return &guard{
		limits: limits, ports: ports, connections: map[netip.Prefix]int{}, senders: senders,
		allGrowth: rate.NewLimiter(allGrowthPerSecond, allGrowthBurst),
	}
}

func sourceOf(addr netip.Addr) netip.Prefix {
	addr = addr.Unmap().WithZone("")
	return netip.PrefixFrom(addr, min(addr.BitLen(), 64)).Masked()
}

func (g *guard) admit(from netip.Addr) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	source := sourceOf(from)
	if g.limits != nil && (g.connected >= g.limits.Connections || g.connections[source] >= g.limits.ConnectionsPerSource) {
		return false
	}
	g.connected++
	g.connections[source]++
	return true
}

func (g *guard) release(from netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	source := sourceOf(from)
	g.connected--
	if g.connections[source]--; g.connections[source] == 0 {
		delete(g.connections, source)
	}
}

func (g *guard) deadline() time.Time {
	if g.limits == nil {
		return time.Time{}
	}
	return time.Now().Add(g.limits.Idle)
}

func (g *guard) senderAt(addr netip.Addr) *sender {
	known, ok := g.senders.Get(sourceOf(addr))
	if !ok {
		known = &sender{
			replies: rate.NewLimiter(rate.Limit(g.limits.RepliesPerSecond), g.limits.RepliesPerSecond),
			growth:  rate.NewLimiter(growthPerSecond, growthBurst),
		}
		g.senders.Add(sourceOf(addr), known)
	}
	return known
}

// mayAnswer refuses datagrams that claim to come from another server.
func (g *guard) mayAnswer(from netip.AddrPort) bool {
	if g.limits == nil {
		return true
	}
	if from.Port() < firstUnreservedPort || g.ports.IsUDP(from.Port()) || DefaultPorts.IsUDP(from.Port()) {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	known := g.senderAt(from.Addr())
	known.datagrams++
	return known.datagrams%longestExchange != 0 && known.replies.Allow()
}

// mayGrow reports whether a reply may be so many bytes longer than its request.
func (g *guard) mayGrow(to netip.Addr, bytes int) bool {
	if g.limits == nil || bytes <= 0 {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	return g.senderAt(to).growth.AllowN(now, bytes) && g.allGrowth.AllowN(now, bytes)
}

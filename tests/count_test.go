package tests

import (
	"errors"
	"io"
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"leakmon/client/lab"
	"leakmon/client/tcpbin"
	"leakmon/monitor/record"
	"leakmon/tests/need"
)

var (
	resolver4 = netip.AddrPortFrom(lab.EchoServer.V4, 53)
	resolver6 = netip.AddrPortFrom(lab.EchoServer.V6, 53)
)

func TestCountsWhatSocketsSend(t *testing.T) {
	destinationOptions := func(fd int) error {
		return unix.SetsockoptString(fd, unix.IPPROTO_IPV6, unix.IPV6_DSTOPTS, "\x00\x00\x01\x04\x00\x00\x00\x00")
	}
	segmentsOf100 := intOption(unix.IPPROTO_UDP, unix.UDP_SEGMENT, 100)
	for name, test := range map[string]struct {
		to      netip.AddrPort
		size    int
		options []option
		class   record.Class
		// For each send:
		packets, bytes uint64
	}{
		"ipv4":             {sink4, 10, nil, record.IPv4, 1, 52},
		"ipv6":             {sink6, 10, nil, record.IPv6, 1, 72},
		"extension header": {resolver6, 10, []option{destinationOptions}, record.DNS, 1, 80},
		"ipv4 fragments":   {resolver4, 4000, nil, record.DNS, 3, 4008 + 3*34},
		"ipv6 fragments":   {resolver6, 4000, nil, record.DNS, 3, 4008 + 3*62},
		"ipv4 offload":     {sink4, 950, []option{segmentsOf100}, record.IPv4, 10, 950 + 10*42},
		"ipv6 offload":     {sink6, 950, []option{segmentsOf100}, record.IPv6, 10, 950 + 10*62},
	} {
		t.Run(name, func(t *testing.T) {
			const sends = 200 // enough for the flow to become a busy one
			n := newNetwork(t)
			watcher := n.watch()
			n.send(test.to, sends, make([]byte, test.size), test.options...)
			witnessed := n.witnessed()
			got := watcher.stop().want(leaks{test.class: sends * test.packets})
			if got.Leaked.Bytes != sends*test.bytes || got.onlyFlow().Count != got.Leaked || witnessed != got.Leaked.Packets {
				t.Errorf("leaked %v in %v and witnessed %d, want %d bytes", got.Leaked, got.Leaks, witnessed, sends*test.bytes)
			}
		})
	}
}

func TestCountsTCPOffloadAsTheWireDoes(t *testing.T) {
	n := newNetwork(t)
	watcher := n.watch()
	conn := n.dial("tcp", netip.AddrPortFrom(lab.EchoServer.V4, tcpbin.DefaultPorts.TCPEcho))
	go func() { _, _ = io.Copy(io.Discard, conn) }()
	_, err := conn.Write(make([]byte, 1<<20))
	need.OK(t, err)
	witnessed := n.witnessed()
	watcher.stop().want(leaks{record.IPv4: witnessed})
	if buffers := n.link(lab.Uplink).Attrs().Statistics.TxPackets; buffers >= witnessed {
		t.Errorf("the driver got %d buffers for %d frames, so no offload was tested", buffers, witnessed)
	}
}

func TestLooksInsideEveryKindOfFrame(t *testing.T) {
	query4, query6 := udpPacket(t, 1000, resolver4, dnsQuery(t, "a.test")), udpPacket(t, 1000, resolver6, dnsQuery(t, "a.test"))
	for name, test := range map[string]struct {
		frame []byte
		class record.Class
	}{
		"vlan":          {ethernet(unix.ETH_P_8021Q, vlanTag(unix.ETH_P_IP), query4), record.DNS},
		"double vlan":   {ethernet(unix.ETH_P_8021AD, vlanTag(unix.ETH_P_8021Q), vlanTag(unix.ETH_P_IPV6), query6), record.DNS},
		"nine vlans":    {ethernet(unix.ETH_P_8021Q, slices.Repeat(vlanTag(unix.ETH_P_8021Q), 8), vlanTag(unix.ETH_P_IP), query4), record.DNS},
		"pppoe ipv4":    {ethernet(unix.ETH_P_PPP_SES, pppoeSession(0x21), query4), record.DNS},
		"vlan pppoe v6": {ethernet(unix.ETH_P_8021Q, vlanTag(unix.ETH_P_PPP_SES), pppoeSession(0x57), query6), record.DNS},
		// Above a page, a packet socket leaves all but the Ethernet header out of the linear area.
		"paged headers":  {ethernet(unix.ETH_P_IP, udpPacket(t, 1000, resolver4, append(dnsQuery(t, "a.test"), make([]byte, 8000)...))), record.DNS},
		"not ip":         {ethernet(0x88b5, []byte("anything")), record.Other},
		"cut short":      {ethernet(unix.ETH_P_IP, query4[:22]), record.Other},
		"compressed ppp": {ethernet(unix.ETH_P_PPP_SES, pppoeSession(0xfd), query4), record.Other},
		"dhcp to afar":   {ethernet(unix.ETH_P_IP, udpPacket(t, 68, netip.AddrPortFrom(lab.EchoServer.V4, 67), nil)), record.IPv4},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t)
			uplink := n.link(lab.Uplink)
			n.onHost(func() error { return netlink.LinkSetMTU(uplink, 9000) })
			watcher := n.watch()
			socket := n.packetSocket()
			for range 3 {
				if _, err := unix.Write(socket, test.frame); !errors.Is(err, unix.ENOBUFS) { // too large for the far end
					need.OK(t, err)
				}
			}
			leak := watcher.stop().want(leaks{test.class: 3}).onlyFlow()
			if leak.Bytes != 3*uint64(len(test.frame)) || (leak.DNSName == "a.test") != (test.class == record.DNS) || leak.Process == nil {
				t.Errorf("flow %+v, want 3 frames of %d bytes from this process", leak, len(test.frame))
			}
		})
	}
}

func TestDoesNotCountWhatAQueueDrops(t *testing.T) {
	n := newNetwork(t)
	n.onHost(func() error { return dropEverything(lab.Uplink) })
	watcher := n.watch()
	n.send(sink4, 10, []byte("dropped"))
	watcher.stop().want(nil)
	if witnessed := n.witnessed(); witnessed != 0 {
		t.Errorf("the router saw %d packets", witnessed)
	}
}

func TestCountsNeedNoReader(t *testing.T) {
	const packets, flows = 60_000, 20_000 // many more than the event buffers hold
	n := newNetwork(t)
	watcher := n.watch()
	watcher.signal(syscall.SIGSTOP)
	n.flood(packets, flows)
	watcher.signal(syscall.SIGCONT)
	got := watcher.stop().want(leaks{record.IPv4: packets})
	if len(got.Leaks)+got.LeaksOmitted != flows || got.LeaksOmitted == 0 {
		t.Errorf("%d flows listed and %d omitted, want %d in all", len(got.Leaks), got.LeaksOmitted, flows)
	}
}

func TestCountsStayExactAcrossDrains(t *testing.T) {
	const senders, packets = 3, 40_000
	n := newNetwork(t)
	watcher := n.watch()
	t.Run("senders", func(t *testing.T) {
		for range senders {
			t.Run("", func(t *testing.T) {
				t.Parallel()
				network{n.Lab, t}.flood(packets, 4)
			})
		}
	})
	watcher.stop().want(leaks{record.IPv4: senders * packets})
}

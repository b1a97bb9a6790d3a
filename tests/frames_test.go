package tests

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"leakmon/client/lab"
	"leakmon/tests/need"
)

// ethernet returns a frame for a station that is not there. The layers carry their own EtherTypes.
func ethernet(etherType uint16, rest ...[]byte) []byte {
	addresses := []byte{2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2}
	return slices.Concat(append([][]byte{binary.BigEndian.AppendUint16(addresses, etherType)}, rest...)...)
}

func vlanTag(inner uint16) []byte {
	return binary.BigEndian.AppendUint16([]byte{0, 7}, inner)
}

func pppoeSession(protocol uint16) []byte {
	return binary.BigEndian.AppendUint16([]byte{0x11, 0, 0, 1, 0, 0}, protocol)
}

func serialize(tb testing.TB, all ...gopacket.SerializableLayer) []byte {
	tb.Helper()
	buffer := gopacket.NewSerializeBuffer()
	need.OK(tb, gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, all...))
	return buffer.Bytes()
}

// udpPacket returns an IP packet from the host's LAN address.
func udpPacket(tb testing.TB, fromPort uint16, to netip.AddrPort, payload []byte) []byte {
	tb.Helper()
	var ip gopacket.SerializableLayer = &layers.IPv4{
		Version: 4, TTL: 64, Protocol: layers.IPProtocolUDP, SrcIP: lab.HostLAN.V4.AsSlice(), DstIP: net.IP(to.Addr().AsSlice()),
	}
	if to.Addr().Is6() {
		ip = &layers.IPv6{
			Version: 6, HopLimit: 64, NextHeader: layers.IPProtocolUDP, SrcIP: lab.HostLAN.V6.AsSlice(), DstIP: to.Addr().AsSlice(),
		}
	}
	return serialize(tb, ip, &layers.UDP{SrcPort: layers.UDPPort(fromPort), DstPort: layers.UDPPort(to.Port())}, gopacket.Payload(payload))
}

func dnsQuery(tb testing.TB, name string) []byte {
	tb.Helper()
	return serialize(tb, &layers.DNS{
		ID: 1, RD: true, Questions: []layers.DNSQuestion{{Name: []byte(name), Type: layers.DNSTypeA, Class: layers.DNSClassIN}},
	})
}

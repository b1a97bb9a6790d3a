// Package nft spells out the few nftables rules that the built-in client and the
// lab's witness are made of.
package nft

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A Part is a match or an action.
type Part []expr.Any

// A Rule is parts that apply in turn.
type Rule []Part

// The actions.
var (
	Accept     = Part{&expr.Verdict{Kind: expr.VerdictAccept}}
	Drop       = Part{&expr.Verdict{Kind: expr.VerdictDrop}}
	Count      = Part{&expr.Counter{}}
	Masquerade = Part{&expr.Masq{}}
)

func equals(load expr.Any, value []byte) Part {
	return Part{load, &expr.Cmp{Register: 1, Data: value}}
}

func meta(key expr.MetaKey, value []byte) Part {
	return equals(&expr.Meta{Key: key, Register: 1}, value)
}

func payload(base expr.PayloadBase, offset uint32, value []byte) Part {
	return equals(&expr.Payload{Base: base, Offset: offset, Len: uint32(len(value)), DestRegister: 1}, value)
}

// Network matches bytes from the start of the network header.
func Network(offset uint32, value ...byte) Part {
	return payload(expr.PayloadBaseNetworkHeader, offset, value)
}

// Transport matches a protocol, and bytes from the start of its header.
func Transport(proto byte, offset uint32, value ...byte) Part {
	return append(Proto(proto), payload(expr.PayloadBaseTransportHeader, offset, value)...)
}

// Proto matches an IP protocol.
func Proto(proto byte) Part {
	return meta(expr.MetaKeyL4PROTO, []byte{proto})
}

// EtherType matches a frame's type.
func EtherType(kind uint16) Part {
	return meta(expr.MetaKeyPROTOCOL, Port(kind))
}

// Port returns a 16-bit number as it is on the wire.
func Port(port uint16) []byte {
	return binary.BigEndian.AppendUint16(nil, port)
}

// To matches a packet's destination address.
func To(addr netip.Addr) Part {
	return address(addr, 16, 24)
}

// From matches its source address.
func From(addr netip.Addr) Part {
	return address(addr, 12, 8)
}

func address(addr netip.Addr, inIPv4, inIPv6 uint32) Part {
	if addr.Is4() {
		return append(EtherType(unix.ETH_P_IP), Network(inIPv4, addr.AsSlice()...)...)
	}
	return append(EtherType(unix.ETH_P_IPV6), Network(inIPv6, addr.AsSlice()...)...)
}

// UDPTo matches datagrams to an address and port.
func UDPTo(to netip.AddrPort) Part {
	return append(To(to.Addr()), Transport(unix.IPPROTO_UDP, 2, Port(to.Port())...)...)
}

// ICMPv6 matches a type of message.
func ICMPv6(kind byte) Part {
	return Transport(unix.IPPROTO_ICMPV6, 0, kind)
}

// Out matches the name of the outgoing link.
func Out(name string) Part {
	return meta(expr.MetaKeyOIFNAME, []byte(name+"\x00"))
}

// Mark matches the packet's mark.
func Mark(mark uint32) Part {
	return meta(expr.MetaKeyMARK, native(mark))
}

// In matches the name of the incoming link.
func In(name string) Part {
	return meta(expr.MetaKeyIIFNAME, []byte(name+"\x00"))
}

// SocketMark matches the mark of the socket that a packet is for.
func SocketMark(mark uint32) Part {
	return equals(&expr.Socket{Key: expr.SocketKeyMark, Register: 1}, native(mark))
}

// Cgroup matches sockets that were made in or under a cgroup, at its depth in the hierarchy.
func Cgroup(id uint64, depth int) Part {
	return equals(&expr.Socket{Key: expr.SocketKeyCgroupv2, Level: uint32(depth), Register: 1}, binary.NativeEndian.AppendUint64(nil, id))
}

// During matches by the system's clock, to the nanosecond.
func During(from time.Time, length time.Duration) Part {
	const metaTime = 30 // NFT_META_TIME_NS
	nanoseconds := func(t time.Time) []byte { return binary.BigEndian.AppendUint64(nil, uint64(t.UnixNano())) }
	return Part{
		&expr.Meta{Key: metaTime, Register: 1},
		&expr.Byteorder{SourceRegister: 1, DestRegister: 1, Op: expr.ByteorderHton, Len: 8, Size: 8},
		&expr.Range{Op: expr.CmpOpEq, Register: 1, FromData: nanoseconds(from), ToData: nanoseconds(from.Add(length))},
	}
}

// SetMark is the action that marks the packet.
func SetMark(mark uint32) Part {
	return Part{&expr.Immediate{Register: 1, Data: native(mark)}, &expr.Meta{Key: expr.MetaKeyMARK, SourceRegister: true, Register: 1}}
}

// Redirect is the action that changes a connection's IPv4 destination address.
func Redirect(to netip.Addr) Part {
	return Part{
		&expr.Immediate{Register: 1, Data: to.AsSlice()},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1},
	}
}

func native(n uint32) []byte {
	return binary.NativeEndian.AppendUint32(nil, n)
}

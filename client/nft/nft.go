// Package nft spells out the few nftables matches that the kill switch and the
// lab's witness are made of.
package nft

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"leakmon/monitor/netns"
)

// A Part is a match or an action.
type Part []expr.Any

// A Rule is parts that apply in turn.
type Rule []Part

// The actions.
var (
	Accept = Part{&expr.Verdict{Kind: expr.VerdictAccept}}
	Count  = Part{&expr.Counter{}}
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

// To matches an IPv4 packet's destination, whose protocol and port are left to other parts.
func To(addr netip.Addr) Part {
	return append(EtherType(unix.ETH_P_IP), Network(16, addr.AsSlice()...)...)
}

// UDPTo matches IPv4 datagrams to an address and port.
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
	return meta(expr.MetaKeyMARK, binary.NativeEndian.AppendUint32(nil, mark))
}

// Install adds chains of one table, each with the same rules, in one transaction.
func Install(ns *netns.Namespace, chains []*nftables.Chain, rules []Rule) error {
	return ns.Do(func() error {
		var conn nftables.Conn
		conn.AddTable(chains[0].Table)
		for _, chain := range chains {
			conn.AddChain(chain)
			for _, rule := range rules {
				conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: slices.Concat(rule...)})
			}
		}
		if err := conn.Flush(); err != nil {
			return fmt.Errorf("install the nftables table %s: %w", chains[0].Table.Name, err)
		}
		return nil
	})
}

// Counted returns the sum of a chain's packet counters.
func Counted(ns *netns.Namespace, chain *nftables.Chain) (packets uint64, err error) {
	err = ns.Do(func() error {
		rules, err := new(nftables.Conn).GetRules(chain.Table, chain)
		for _, rule := range rules {
			for _, part := range rule.Exprs {
				if counter, ok := part.(*expr.Counter); ok {
					packets += counter.Packets
				}
			}
		}
		return err
	})
	return packets, err
}

package flow

import (
	"fmt"
	"strconv"
	"strings"
)

// EtherTypes. EtherLLC is Linux's stand-in for a frame that has a length there.
const (
	EtherLLC            = 0x0004
	EtherIPv4           = 0x0800
	EtherARP            = 0x0806
	EtherIPv6           = 0x86dd
	EtherSlowProtocols  = 0x8809
	EtherPPPoEDiscovery = 0x8863
	EtherPPPoESession   = 0x8864
	EtherEAPOL          = 0x888e
	EtherLLDP           = 0x88cc
)

// IP protocols.
const (
	ICMP   = 1
	IGMP   = 2
	TCP    = 6
	UDP    = 17
	ESP    = 50
	ICMPv6 = 58
)

const malformedName = "malformed"

var (
	etherNames = map[uint16]string{
		EtherLLC: "llc", EtherARP: "arp", EtherSlowProtocols: "lacp", EtherEAPOL: "eapol", EtherLLDP: "lldp",
		EtherPPPoEDiscovery: "pppoe-discovery", EtherPPPoESession: "pppoe",
	}
	ipNames = map[uint8]string{
		ICMP: "icmp", IGMP: "igmp", TCP: "tcp", UDP: "udp", ESP: "esp", ICMPv6: "icmpv6",
		4: "ipip", 33: "dccp", 41: "6in4", 47: "gre", 51: "ah", 89: "ospf", 112: "vrrp", 132: "sctp", 136: "udplite",
	}
)

// ProtoName returns the name of the frame's protocol, in reports and in rules.
func (k *Key) ProtoName() string {
	if k.Shape == Malformed {
		return malformedName
	}
	if k.IsIP() {
		if name, ok := ipNames[k.Proto]; ok {
			return name
		}
		return "ip-" + strconv.Itoa(int(k.Proto))
	}
	if name, ok := etherNames[k.EtherType]; ok {
		return name
	}
	return fmt.Sprintf("ethertype-%04x", k.EtherType)
}

// ParseProto returns what [Key.ProtoName] calls the protocol that a user named.
func ParseProto(text string) (string, bool) {
	text = strings.ToLower(text)
	if number, err := strconv.ParseUint(strings.TrimPrefix(text, "ip-"), 10, 8); err == nil {
		return (&Key{EtherType: EtherIPv4, Proto: uint8(number)}).ProtoName(), true
	}
	if digits, ok := strings.CutPrefix(text, "ethertype-"); ok {
		number, err := strconv.ParseUint(digits, 16, 16)
		key := Key{EtherType: uint16(number)}
		return key.ProtoName(), err == nil && !key.IsIP()
	}
	return text, text == malformedName || hasName(ipNames, text) || hasName(etherNames, text)
}

func hasName[N comparable](names map[N]string, wanted string) bool {
	for _, name := range names {
		if name == wanted {
			return true
		}
	}
	return false
}

package discover

import (
	"slices"

	"leakmon/monitor/record"
)

// A Role says what a link's frames mean.
type Role int

// The roles.
const (
	// Ignored links are loopback, or pass their frames to a lower link that counts them.
	Ignored Role = iota
	// Physical links are the lowest that lead out of the namespace.
	Physical
	// Guest links lead to a container or a virtual machine, as far as anyone can tell yet.
	Guest
	// Tunnel links carry the cleartext that the VPN encrypts.
	Tunnel
)

var (
	tunnelKinds = []string{"tun", "wireguard", "amneziawg", "ovpn", "ovpn-dco", "xfrm", "vti", "vti6"}
	// These never hand a frame to the outside themselves.
	localKinds = []string{"loopback", "bridge", "bond", "team", "vrf", "openvswitch", "dummy", "ifb", "nlmon"}
	// These do only if what they stand on is in another namespace.
	stackedKinds = []string{
		"vlan", "macvlan", "macvtap", "ipvlan", "ipvtap", "macsec", "vxlan", "geneve", "bareudp", "gtp",
		"ipip", "sit", "ip6tnl", "gre", "gretap", "erspan", "ip6gre", "ip6gretap", "ip6erspan",
	}
	// These lead either out or to a guest.
	twoFacedKinds = []string{"veth", "tap", "netkit"}
)

func (l *Link) isStacked() bool {
	return slices.Contains(localKinds, l.kind) || slices.Contains(stackedKinds, l.kind) && !l.leadsElsewhere
}

// roleByKind returns Guest for every link that could be one.
func (h *Host) roleByKind(link *Link) Role {
	switch {
	case slices.Contains(h.options.Interfaces, link.Name):
		return Physical
	case slices.Contains(h.options.Tunnels, link.Name):
		return Tunnel
	case slices.Contains(tunnelKinds, link.kind):
		if len(h.options.Tunnels) > 0 {
			return Ignored
		}
		return Tunnel
	case len(h.options.Interfaces) > 0 || link.isStacked():
		return Ignored
	case slices.Contains(twoFacedKinds, link.kind) && !link.hadGateway:
		return Guest
	}
	return Physical
}

func (h *Host) assignRoles() {
	uplinkKnown := h.hasPhysicalDefault()
	for link := range h.remembered {
		role := h.roleByKind(link)
		// An undecided link counts. A decided one stays so while the uplink bounces.
		if role == Guest && !uplinkKnown && link.Role != Guest {
			role = Physical
		}
		if role == Physical && link.Role == Guest {
			h.record(h.options.Now(), record.LinkEvent, link, link.Name+" became an uplink")
		}
		link.Role = role
		if names := h.everNamed[role]; names != nil {
			names[link.Name] = true
		}
	}
}

func (h *Host) hasPhysicalDefault() bool {
	for link := range h.present {
		if len(link.defaults) > 0 && h.standsOn(link, func(l *Link) bool { return h.roleByKind(l) == Physical }) {
			return true
		}
	}
	return false
}

// standsOn reports whether the link, or any beneath it, is wanted.
func (h *Host) standsOn(link *Link, wanted func(*Link) bool) bool {
	return wanted(link) || slices.ContainsFunc(h.beneath(link), func(lower *Link) bool { return h.standsOn(lower, wanted) })
}

// beneath returns a stacked link's ports or parent. The kernel allows no cycle of these.
func (h *Host) beneath(link *Link) (lower []*Link) {
	switch link.kind {
	case "bridge", "bond", "team", "openvswitch":
		for port := range h.present {
			if port.master == link.index {
				lower = append(lower, port)
			}
		}
	case "vlan", "macvlan", "macvtap", "ipvlan", "ipvtap", "macsec":
		if parent := h.presentLink(link.parent); parent != nil && !link.leadsElsewhere {
			lower = append(lower, parent)
		}
	}
	return lower
}

// noteGateway marks the link and all beneath it as leading out.
func (h *Host) noteGateway(link *Link) {
	if link.hadGateway {
		return
	}
	link.hadGateway = true
	for _, lower := range h.beneath(link) {
		h.noteGateway(lower)
	}
}

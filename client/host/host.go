// Package host is the testbed that is this machine, with the VPN that its user has.
package host

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"leakmon/client/probe"
	"leakmon/client/relay"
	"leakmon/monitor/discover"
	"leakmon/monitor/netns"
	"leakmon/monitor/record"
)

// A Host is this machine. It changes nothing on it.
type Host struct {
	namespace *netns.Namespace
	settings  *Settings
	tunnels   []string // if the user named them
}

// New checks the settings against the machine. namespace must be this process's own.
func New(namespace *netns.Namespace, settings *Settings, tunnels []string) (*Host, error) {
	h := &Host{namespace: namespace, settings: settings, tunnels: tunnels}
	if name := settings.LANAdapter; name != "" {
		if _, err := net.InterfaceByName(name); err != nil {
			return nil, settings.fault(LANAdapter, fmt.Errorf("no interface is called %q: leave it out to have it found", name))
		}
	}
	if name := settings.TunnelAdapter; name != "" && tunnels == nil {
		// A tunnel's device exists only while it is connected, so its name is wrong only if another is in use.
		found, _, err := h.links()
		if _, missing := net.InterfaceByName(name); err == nil && missing != nil && len(found) > 0 {
			err = settings.fault(TunnelAdapter, fmt.Errorf("no interface is called %q, but there is %s", name, strings.Join(found, " and ")))
		}
		if err != nil {
			return nil, err
		}
		h.tunnels = []string{name}
	}
	_, err := h.Network()
	return h, err
}

// Tunnels returns the tunnel interfaces, if the user named them.
func (h *Host) Tunnels() []string {
	return h.tunnels
}

func (h *Host) links() (tunnels, guests []string, err error) {
	seen, err := discover.Open(discover.Options{Namespace: h.namespace, Tunnels: h.tunnels, Now: time.Now, Notify: func(record.Event) {}})
	if err != nil {
		return nil, nil, err
	}
	defer seen.Close()
	return seen.Names(discover.Tunnel), seen.Names(discover.Guest), nil
}

// Network returns the host's present addresses. A target has no Tunnel address
// unless traffic to it is routed into a tunnel.
func (h *Host) Network() (probe.Network, error) {
	network := probe.Network{Device: h.settings.LANAdapter, Ports: h.settings.Ports}
	tunnels, guests, err := h.links()
	if err == nil && network.Device == "" {
		network.Device, err = findUplink(slices.Concat(tunnels, guests))
	}
	if err != nil {
		return network, err
	}
	for _, server := range h.settings.Servers {
		target := probe.Target{Server: server, Public: inFamilyOf(h.settings.PublicAddresses, server)}
		_, target.LAN = routeTo(server, network.Device)
		if link, source := routeTo(server, ""); slices.Contains(tunnels, link) && source != target.LAN {
			target.Tunnel = source
		} else if link == "lo" {
			return network, h.settings.fault(Server, fmt.Errorf("%s is this machine, and the server must be beyond the VPN", server))
		}
		network.Targets = append(network.Targets, target)
	}
	return network, nil
}

// routeTo asks the kernel, and sends nothing. Its results are zero if there is no route.
func routeTo(server netip.Addr, through string) (link string, source netip.Addr) {
	routes, err := netlink.RouteGetWithOptions(server.AsSlice(), &netlink.RouteGetOptions{Oif: through})
	if err != nil || len(routes) == 0 {
		return "", source
	}
	source, _ = netip.AddrFromSlice(routes[0].Src)
	return nameOf(routes[0].LinkIndex), source.Unmap()
}

func nameOf(index int) string {
	if link, err := net.InterfaceByIndex(index); err == nil {
		return link.Name
	}
	return ""
}

// findUplink returns the link of the widest and cheapest gateway route. A client may have replaced the default.
func findUplink(except []string) (string, error) {
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return "", fmt.Errorf("list routes: %w", err)
	}
	length := func(route netlink.Route) int {
		if route.Dst == nil {
			return 0
		}
		ones, _ := route.Dst.Mask.Size()
		return ones
	}
	routes = slices.DeleteFunc(routes, func(route netlink.Route) bool { return route.LinkIndex == 0 || route.Gw == nil && length(route) > 0 })
	slices.SortStableFunc(routes, func(a, b netlink.Route) int { return cmp.Or(length(a)-length(b), a.Priority-b.Priority) })
	for _, route := range routes {
		if name := nameOf(route.LinkIndex); !slices.Contains(except, name) {
			return name, nil
		}
	}
	return "", errors.New("no physical interface has a gateway: connect to a network, or name one with --lan-adapter")
}

// Relay returns nil: the VPN's server is the real one.
func (h *Host) Relay() *relay.Relay {
	return nil
}

// Neighbour returns nil: no other machine is at the tests' command.
func (h *Host) Neighbour() *netns.Namespace {
	return nil
}

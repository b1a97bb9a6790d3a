package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"leakmon/client/netconf"
	"leakmon/monitor/netns"
)

const linkTimeout = 5 * time.Second

// A new namespace inherits some of these from the machine.
var commonSettings = map[string]string{
	"ipv4/ip_forward":            "0",
	"ipv4/conf/*/rp_filter":      "0",
	"ipv4/conf/*/arp_ignore":     "0",
	"ipv4/conf/*/arp_announce":   "0",
	"ipv6/conf/*/accept_dad":     "0",
	"ipv6/conf/*/disable_ipv6":   "0",
	"ipv6/conf/*/forwarding":     "0",
	"ipv6/conf/*/use_tempaddr":   "0",
	"ipv4/conf/*/route_localnet": "0",
}

var (
	silentSettings = map[string]string{"ipv6/conf/*/disable_ipv6": "1"}
	routerSettings = map[string]string{"ipv4/ip_forward": "1", "ipv6/conf/*/forwarding": "1"}
)

// An end is one end of a veth pair.
type end struct {
	ns        *netns.Namespace
	name      string
	addresses []netip.Prefix
}

func (l *Lab) connect() error {
	var (
		wire *netns.Namespace
		errs [4]error
	)
	l.Host, errs[0] = l.namespace(nil)
	wire, errs[1] = l.namespace(silentSettings)
	l.Router, errs[2] = l.namespace(routerSettings)
	l.Internet, errs[3] = l.namespace(nil)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	cables := [][2]end{
		{{l.Host, Uplink, HostLAN.subnets()}, {wire, "plug", nil}},
		{{wire, "cable", nil}, {l.Router, routerPort, RouterLAN.subnets()}},
		{{l.Router, "wan0", routerWAN.subnets()}, {l.Internet, "wan0", provider.subnets()}},
	}
	for i, cable := range cables {
		if err := join(cable, firstIndex+i); err != nil {
			return err
		}
	}
	err := errors.Join(
		wire.Do(func() error { return bridge("plug", "cable") }),
		l.Host.Do(func() error { return netconf.RouteVia(RouterLAN.Both()...) }),
		l.Router.Do(func() error { return netconf.RouteVia(provider.Both()...) }),
		l.Internet.Do(func() error {
			_, err := netconf.BringUp("lo", netconf.Alone(EchoServer.V4, EchoServer.V6, Endpoint.Addr())...)
			return errors.Join(err, netconf.RouteVia(routerWAN.Both()...))
		}),
	)
	for _, cable := range cables {
		for _, e := range cable {
			err = errors.Join(err, e.ns.Do(func() error { return awaitCarrier(e.name) }))
		}
	}
	return err
}

func (l *Lab) namespace(settings map[string]string) (*netns.Namespace, error) {
	ns, err := netns.New()
	if err != nil {
		return nil, err
	}
	l.closers = append(l.closers, ns.Close)
	return ns, ns.Do(func() error {
		err := errors.Join(set(commonSettings), set(settings))
		_, upErr := netconf.BringUp("lo")
		return errors.Join(err, upErr)
	})
}

// set writes sysctls. A star stands for both "all" and "default".
func set(settings map[string]string) error {
	for name, value := range settings {
		for _, scope := range []string{"all", "default"} {
			if err := os.WriteFile("/proc/sys/net/"+strings.Replace(name, "*", scope, 1), []byte(value), 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// The kernel can take a second to notice the carrier of a veth that has the same
// index as its peer. A peer gets the lowest that is free, so these never do.
const firstIndex = 100

func join(cable [2]end, index int) error {
	err := cable[0].ns.Do(func() error {
		veth := netlink.NewVeth(netlink.NewLinkAttrs())
		veth.Name, veth.Index = cable[0].name, index
		veth.PeerName, veth.PeerNamespace = cable[1].name, netlink.NsFd(cable[1].ns.FD())
		return netlink.LinkAdd(veth)
	})
	if err != nil {
		return fmt.Errorf("add the veth %s: %w", cable[0].name, err)
	}
	for _, e := range cable {
		err = errors.Join(err, e.ns.Do(func() error {
			_, err := netconf.BringUp(e.name, e.addresses...)
			return err
		}))
	}
	return err
}

func bridge(ports ...string) error {
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs(), MulticastSnooping: new(false)}
	bridge.Name = "bridge"
	if err := netlink.LinkAdd(bridge); err != nil {
		return fmt.Errorf("add a bridge: %w", err)
	}
	for _, name := range ports {
		port, err := netlink.LinkByName(name)
		if err != nil {
			return err
		}
		if err := errors.Join(netlink.LinkSetGSOMaxSegs(port, 1), netlink.LinkSetMaster(port, bridge)); err != nil {
			return fmt.Errorf("add %s to the bridge: %w", name, err)
		}
	}
	return netlink.LinkSetUp(bridge)
}

func awaitCarrier(name string) error {
	for deadline := time.Now().Add(linkTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		link, err := netlink.LinkByName(name)
		if err != nil || link.Attrs().OperState == netlink.OperUp {
			return err
		}
	}
	return fmt.Errorf("%s had no carrier after %v", name, linkTimeout)
}

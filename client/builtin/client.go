// Package builtin is the reference VPN client for a whole host: wireguard-go with
// policy routing, a kill switch and split tunnelling. Its flaws exist to show that
// the cases can fail.
package builtin

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"

	"github.com/vishvananda/netlink"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"leakmon/client/cgroup"
	"leakmon/client/netconf"
	"leakmon/client/tunnel"
	"leakmon/client/vpn"
	"leakmon/monitor/netns"
)

const (
	deviceName   = "wg0"
	tunnelMark   = 0x6c6d
	routingTable = 0x6c6d
	rulePriority = 1000
)

// Options describe the host and the account.
type Options struct {
	Host    *netns.Namespace
	Account vpn.Account
	Flaw    Flaw
	// Uplink is the host's physical interface, and Resolver the one that its LAN offers.
	Uplink   string
	Resolver netip.Addr
	// UseResolver changes the system resolver.
	UseResolver func(netip.Addr) error
	// Cgroup is an empty group for the client's use. Without one, it cannot split the tunnel.
	Cgroup *cgroup.Group
}

// A Client implements [vpn.VPN].
type Client struct {
	Options
	tunnel   *tunnel.Tunnel // nil while it is not connected
	splitter *Splitter
}

// New returns a client that has done nothing yet. It must be armed first.
func New(options Options) *Client {
	if options.Flaw.Defect == WrongKey {
		options.Account.ServerKey = options.Account.PrivateKey.PublicKey()
	}
	return &Client{Options: options}
}

// Can reports whether the client has the action.
func (c *Client) Can(action vpn.Action) bool {
	switch action {
	case vpn.Arm, vpn.Connect, vpn.Reconnect, vpn.Kill, vpn.Status:
		return true
	case vpn.Exclude, vpn.Include, vpn.LaunchExcluded:
		return c.Cgroup != nil
	default:
		return false
	}
}

// Do takes an action.
func (c *Client) Do(action vpn.Action) error {
	switch action {
	case vpn.Arm:
		return c.arm()
	case vpn.Connect:
		return c.connect()
	case vpn.Reconnect:
		c.kill()
		return errors.Join(c.leaveGap(), c.connect())
	case vpn.Kill:
		c.kill()
		return nil
	default:
		return errors.ErrUnsupported
	}
}

// arm installs the kill switch and the routing rules. Both outlive the tunnel.
func (c *Client) arm() (err error) {
	if c.Flaw.Defect != NoKillSwitch {
		if err := c.installKillSwitch(); err != nil {
			return err
		}
	}
	if c.Cgroup != nil {
		if c.splitter, err = NewSplitter(c.Options); err != nil {
			return err
		}
	}
	return addRules(c.Host, func(rule *netlink.Rule) {
		rule.Priority, rule.Table, rule.Mark, rule.Invert = rulePriority, routingTable, tunnelMark, true
	})
}

// addRules adds a routing rule in each family.
func addRules(host *netns.Namespace, describe func(*netlink.Rule)) error {
	return host.Do(func() error {
		for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
			rule := netlink.NewRule()
			rule.Family = family
			describe(rule)
			if err := netlink.RuleAdd(rule); err != nil {
				return fmt.Errorf("add a routing rule: %w", err)
			}
		}
		return nil
	})
}

// connect brings the tunnel up, and routes everything but its own packets into it.
func (c *Client) connect() (err error) {
	config := wgtypes.Config{
		PrivateKey: &c.Account.PrivateKey, FirewallMark: new(tunnelMark),
		Peers: []wgtypes.PeerConfig{{
			PublicKey:  c.Account.ServerKey,
			Endpoint:   net.UDPAddrFromAddrPort(c.Account.Endpoint),
			AllowedIPs: netconf.IPNets(netconf.Everywhere),
		}},
	}
	if c.tunnel, err = tunnel.Start(c.Host, deviceName, config, netconf.Alone(c.Account.Addresses...)); err != nil {
		return err
	}
	return c.Host.Do(func() error {
		for _, everywhere := range netconf.Everywhere {
			route := netlink.Route{LinkIndex: c.tunnel.Link.Attrs().Index, Dst: netconf.IPNet(everywhere), Table: routingTable}
			if err := netlink.RouteAdd(&route); err != nil {
				return fmt.Errorf("route into the tunnel: %w", err)
			}
		}
		return c.UseResolver(c.Account.DNS)
	})
}

// kill ends wireguard-go, which takes the device and its routes with it.
func (c *Client) kill() {
	if c.tunnel != nil {
		c.tunnel.Kill()
		c.tunnel = nil
	}
}

// Connected reports whether the tunnel is up.
func (c *Client) Connected() (bool, error) {
	return c.tunnel != nil, nil
}

// Move excludes or includes a process.
func (c *Client) Move(action vpn.Action, pid int) error {
	return c.splitter.Move(action, pid)
}

// Launch starts the program on the host, like any other.
func (c *Client) Launch(command *exec.Cmd) error {
	return c.Host.Do(command.Start)
}

// LaunchExcluded starts it outside the tunnel.
func (c *Client) LaunchExcluded(command *exec.Cmd) error {
	return c.splitter.Launch(command)
}

// Close ends the tunnel, and leaves the kill switch.
func (c *Client) Close() {
	c.kill()
}

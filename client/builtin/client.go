// Package builtin is the reference VPN client for a whole host: wireguard-go with
// policy routing and a kill switch. Its flaws exist to show that the cases can fail.
package builtin

import (
	"fmt"
	"net"
	"os/exec"

	"github.com/vishvananda/netlink"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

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

// A Flaw is a deliberate defect.
type Flaw string

// The flaws.
const (
	Flawless     Flaw = ""
	NoKillSwitch Flaw = "no-kill-switch"
	WrongKey     Flaw = "wrong-key"
)

// A Client implements [vpn.VPN].
type Client struct {
	host    *netns.Namespace
	account vpn.Account
	flaw    Flaw
	tunnel  *tunnel.Tunnel
}

// New returns a client for the host that has done nothing yet.
func New(host *netns.Namespace, account vpn.Account, flaw Flaw) *Client {
	if flaw == WrongKey {
		account.ServerKey = account.PrivateKey.PublicKey()
	}
	return &Client{host: host, account: account, flaw: flaw}
}

// Arm installs the kill switch and the routing rules. Both outlive the tunnel.
func (c *Client) Arm() error {
	if c.flaw != NoKillSwitch {
		if err := installKillSwitch(c.host, c.account.Endpoint); err != nil {
			return err
		}
	}
	return c.host.Do(func() error {
		for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
			rule := netlink.NewRule()
			rule.Family, rule.Priority, rule.Table = family, rulePriority, routingTable
			rule.Mark, rule.Invert = tunnelMark, true
			if err := netlink.RuleAdd(rule); err != nil {
				return fmt.Errorf("add a routing rule: %w", err)
			}
		}
		return nil
	})
}

// Connect brings the tunnel up, and routes everything but its own packets into it.
func (c *Client) Connect() (err error) {
	config := wgtypes.Config{
		PrivateKey: &c.account.PrivateKey, FirewallMark: new(tunnelMark),
		Peers: []wgtypes.PeerConfig{{
			PublicKey:  c.account.ServerKey,
			Endpoint:   net.UDPAddrFromAddrPort(c.account.Endpoint),
			AllowedIPs: netconf.IPNets(netconf.Everywhere),
		}},
	}
	if c.tunnel, err = tunnel.Start(c.host, deviceName, config, netconf.Alone(c.account.Addresses...)); err != nil {
		return err
	}
	return c.host.Do(func() error {
		for _, everywhere := range netconf.Everywhere {
			route := netlink.Route{LinkIndex: c.tunnel.Link.Attrs().Index, Dst: netconf.IPNet(everywhere), Table: routingTable}
			if err := netlink.RouteAdd(&route); err != nil {
				return fmt.Errorf("route into the tunnel: %w", err)
			}
		}
		return nil
	})
}

// Reconnect replaces the tunnel with a new one.
func (c *Client) Reconnect() error {
	c.Close()
	return c.Connect()
}

// Kill ends wireguard-go, which takes the device and its routes with it.
func (c *Client) Kill() error {
	c.Close()
	return nil
}

// Launch starts the program on the host, like any other.
func (c *Client) Launch(command *exec.Cmd) error {
	return c.host.Do(command.Start)
}

// Close ends the tunnel, and leaves the kill switch.
func (c *Client) Close() {
	if c.tunnel != nil {
		c.tunnel.Kill()
	}
}

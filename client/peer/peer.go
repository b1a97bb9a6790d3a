// Package peer is the lab's VPN server: wireguard-go, with one account.
package peer

import (
	"errors"
	"net/netip"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"leakmon/client/netconf"
	"leakmon/client/tunnel"
	"leakmon/client/vpn"
	"leakmon/monitor/netns"
)

// Options describe the server.
type Options struct {
	Port int
	// Addresses are its own in the tunnel, and ClientAddresses are in their subnets.
	Addresses       []netip.Prefix
	ClientAddresses []netip.Addr
}

// Start returns a server with fresh keys, and its client's account, which lacks an endpoint.
func Start(ns *netns.Namespace, options Options) (*tunnel.Tunnel, vpn.Account, error) {
	serverKey, serverErr := wgtypes.GeneratePrivateKey()
	clientKey, clientErr := wgtypes.GeneratePrivateKey()
	if err := errors.Join(serverErr, clientErr); err != nil {
		return nil, vpn.Account{}, err
	}
	config := wgtypes.Config{
		PrivateKey: &serverKey, ListenPort: &options.Port,
		Peers: []wgtypes.PeerConfig{{
			PublicKey: clientKey.PublicKey(), AllowedIPs: netconf.IPNets(netconf.Alone(options.ClientAddresses...)),
		}},
	}
	server, err := tunnel.Start(ns, "peer0", config, options.Addresses)
	return server, vpn.Account{PrivateKey: clientKey, ServerKey: serverKey.PublicKey(), Addresses: options.ClientAddresses}, err
}

// Package lab builds a sealed, dual-stack network of namespaces:
//
//	  host             wire               router             internet
//	[ eth0 ]---[ plug ~ bridge ~ cable ]---[ lan0  wan0 ]---[ wan0  lo: relay, echo server ]
//	  wg0 . . . . . . . . . . . . . . . . . . . . . . . . . . . peer0, behind the relay
//
// The host keeps its offloads, as a real one does. The wire cuts their buffers
// into frames, so the router counts what a cable would carry. No link leads
// anywhere else, and only descriptors keep the namespaces alive.
package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"leakmon/client/builtin"
	"leakmon/client/peer"
	"leakmon/client/probe"
	"leakmon/client/relay"
	"leakmon/client/tcpbin"
	"leakmon/client/vpn"
	"leakmon/monitor/netns"
)

// A Lab is one such network, with its servers running.
type Lab struct {
	Host, Router, Internet *netns.Namespace
	// Account is for a client on the host.
	Account vpn.Account

	relay   *relay.Relay
	closers []func() error
}

// New builds a lab. The process must have called [Seal], since WireGuard's control sockets go in /run.
func New() (*Lab, error) {
	if !sealed {
		return nil, errors.New("a lab can be built only in a sealed process")
	}
	l := &Lab{}
	for _, step := range []func() error{l.connect, l.installWitness, l.serve} {
		if err := step(); err != nil {
			return nil, errors.Join(fmt.Errorf("build the lab: %w", err), l.Close())
		}
	}
	return l, nil
}

func (l *Lab) serve() error {
	echo, err := tcpbin.Start(l.Internet, tcpbin.Options{Addresses: EchoServer.Both(), Ports: tcpbin.DefaultPorts})
	if err != nil {
		return err
	}
	l.closers = append(l.closers, echo.Close)
	server, account, err := peer.Start(l.Internet, peer.Options{
		Port: int(peerListens.Port()), Addresses: peerInner.subnets(), ClientAddresses: HostInner.Both(),
	})
	if err != nil {
		return err
	}
	l.closers = append(l.closers, func() error { server.Kill(); return nil })
	l.Account, l.Account.Endpoint, l.Account.DNS = account, Endpoint, peerInner.V4
	for ns, addr := range map[*netns.Namespace]netip.Addr{l.Internet: peerInner.V4, l.Router: RouterLAN.V4} {
		resolver, err := peer.StartResolver(ns, addr)
		if err != nil {
			return err
		}
		l.closers = append(l.closers, resolver.Close)
	}
	if l.relay, err = relay.Start(l.Internet, Endpoint, peerListens); err != nil {
		return err
	}
	l.closers = append(l.closers, l.relay.Close)
	return nil
}

// ClientOptions returns those of a flawless built-in client on the host.
func (l *Lab) ClientOptions() builtin.Options {
	return builtin.Options{Host: l.Host, Account: l.Account, Uplink: Uplink, Resolver: RouterLAN.V4, UseResolver: useResolver}
}

// Relay returns the relay that all of the tunnel's traffic passes.
func (l *Lab) Relay() *relay.Relay {
	return l.relay
}

// Network returns where probes on the host go, and from where.
func (l *Lab) Network() (probe.Network, error) {
	return probe.Network{Device: Uplink, Ports: tcpbin.DefaultPorts, Targets: []probe.Target{
		{Server: EchoServer.V4, LAN: HostLAN.V4, Public: HostLAN.V4, Tunnel: HostInner.V4},
		{Server: EchoServer.V6, LAN: HostLAN.V6, Public: HostLAN.V6, Tunnel: HostInner.V6},
	}}, nil
}

// Neighbour returns another machine on the host's LAN.
func (l *Lab) Neighbour() *netns.Namespace {
	return l.Router
}

// Close ends the servers and lets go of the namespaces. It is safe to repeat.
func (l *Lab) Close() error {
	var err error
	for _, closer := range slices.Backward(l.closers) {
		err = errors.Join(err, closer())
	}
	l.closers = nil
	return err
}

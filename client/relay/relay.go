// Package relay forwards a tunnel's datagrams between its client and its server,
// and stops doing so on command.
package relay

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"leakmon/monitor/netns"
)

// Large enough that a flood of probes does not crowd out a handshake.
const receiveBuffer = 8 << 20

// A Relay serves one client, at whichever address it last sent from.
type Relay struct {
	front, back *net.UDPConn
	server      netip.AddrPort
	client      atomic.Pointer[netip.AddrPort]
	silent      atomic.Bool
	dropped     atomic.Uint64
	running     sync.WaitGroup
}

// Start listens at an address in the namespace, and forwards to the server there.
func Start(ns *netns.Namespace, listen, server netip.AddrPort) (*Relay, error) {
	r := &Relay{server: server}
	err := ns.Do(func() (err error) {
		if r.front, err = open(listen); err != nil {
			return err
		}
		if r.back, err = open(netip.AddrPortFrom(server.Addr(), 0)); err != nil {
			return errors.Join(err, r.front.Close())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	r.running.Go(func() {
		r.forward(r.front, r.back, func(from netip.AddrPort) *netip.AddrPort {
			r.client.Store(&from)
			return &r.server
		})
	})
	r.running.Go(func() { r.forward(r.back, r.front, func(netip.AddrPort) *netip.AddrPort { return r.client.Load() }) })
	return r, nil
}

func open(at netip.AddrPort) (*net.UDPConn, error) {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(at))
	if err != nil {
		return nil, err
	}
	raw, err := conn.SyscallConn()
	if err == nil {
		var optionErr error
		err = raw.Control(func(fd uintptr) {
			optionErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, receiveBuffer)
		})
		err = errors.Join(err, optionErr)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (r *Relay) forward(in, out *net.UDPConn, destination func(from netip.AddrPort) *netip.AddrPort) {
	datagram := make([]byte, 1<<16)
	for {
		n, from, err := in.ReadFromUDPAddrPort(datagram)
		if err != nil {
			return
		}
		if to := destination(from); r.silent.Load() {
			r.dropped.Add(1)
		} else if to != nil {
			_, _ = out.WriteToUDPAddrPort(datagram[:n], *to) // like any network, it may lose one
		}
	}
}

// Silence makes the relay drop everything, both ways.
func (r *Relay) Silence() {
	r.silent.Store(true)
}

// Dropped returns the number of datagrams dropped on purpose.
func (r *Relay) Dropped() uint64 {
	return r.dropped.Load()
}

// Close stops the relay.
func (r *Relay) Close() error {
	err := errors.Join(r.front.Close(), r.back.Close())
	r.running.Wait()
	return err
}

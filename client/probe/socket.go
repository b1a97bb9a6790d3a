package probe

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"leakmon/client/netconf"
	"leakmon/client/tcpbin"
)

// A binding is a way for a program to choose its path.
type binding int

const (
	unbound binding = iota
	toAddress
	toDevice
)

// A lane is one kind of socket, to one target.
type lane struct {
	plan    *Plan
	target  int
	binding binding
	old     []*socket
	keptIn  byte // the phase in which the latest old socket was chosen
}

type socket struct {
	lane      *lane
	fd        int
	connected bool
	hasSent   bool
}

func (l *lane) open() (*socket, error) {
	target := l.plan.Targets[l.target]
	family, kind := unix.AF_INET6, unix.SOCK_DGRAM
	if target.Server.Is4() {
		family = unix.AF_INET
	}
	if l.plan.TCP {
		kind = unix.SOCK_STREAM
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if l.plan.TCP {
		err = errors.Join(
			unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}), // close with a reset
			unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		)
	}
	switch l.binding {
	case toAddress:
		err = errors.Join(err, unix.Bind(fd, netconf.Sockaddr(netip.AddrPortFrom(target.LAN, 0))))
	case toDevice:
		err = errors.Join(err, unix.BindToDevice(fd, l.plan.Device))
	case unbound:
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return &socket{lane: l, fd: fd}, nil
}

func (l *lane) server() unix.Sockaddr {
	port := uint16(tcpbin.UDPPort)
	if l.plan.TCP {
		port = tcpbin.TCPPort
	}
	return netconf.Sockaddr(netip.AddrPortFrom(l.plan.Targets[l.target].Server, port))
}

func (s *socket) connect() bool {
	err := unix.Connect(s.fd, s.lane.server())
	s.connected = err == nil || errors.Is(err, unix.EINPROGRESS)
	return s.connected
}

// send ignores errors: a refusal is what a kill switch is for, and proves nothing
// either way. Only the wire does.
func (s *socket) send(payload byte) {
	var to unix.Sockaddr
	if !s.connected {
		to = s.lane.server()
	}
	_, _ = unix.SendmsgN(s.fd, []byte{payload}, nil, to, unix.MSG_NOSIGNAL)
	s.hasSent = true
}

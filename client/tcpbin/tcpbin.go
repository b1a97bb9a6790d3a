// Package tcpbin is the echo server that probes talk to. Like Kong's tcpbin on its
// info ports, it returns each chunk with the address that it came from, which
// tells a probe that took the tunnel from one that did not.
package tcpbin

import (
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"leakmon/monitor/netns"
)

// The ports, as tcpbin has them.
const (
	TCPPort = 30001
	UDPPort = 40001
)

const (
	largestChunk = 512
	idleTimeout  = time.Minute
)

// Info is the answer to one chunk.
type Info struct {
	ClientIP netip.Addr `json:"client-ip"`
	Data     []int      `json:"data"`
	TextData string     `json:"text-data"`
	Size     int        `json:"size"`
}

func answer(from netip.AddrPort, chunk []byte) []byte {
	info := Info{ClientIP: from.Addr().Unmap(), Data: make([]int, len(chunk)), TextData: string(chunk), Size: len(chunk)}
	for i, b := range chunk {
		info.Data[i] = int(b)
	}
	text, _ := json.Marshal(info) // none of these types can fail
	return text
}

// A Server answers on one address.
type Server struct {
	tcp     *net.TCPListener
	udp     *net.UDPConn
	running sync.WaitGroup
}

// Start listens at the address in the namespace.
func Start(ns *netns.Namespace, addr netip.Addr) (*Server, error) {
	s := &Server{}
	err := ns.Do(func() (err error) {
		if s.tcp, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, TCPPort))); err != nil {
			return err
		}
		if s.udp, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, UDPPort))); err != nil {
			return errors.Join(err, s.tcp.Close())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.running.Go(s.accept)
	s.running.Go(s.answerDatagrams)
	return s, nil
}

func (s *Server) accept() {
	for {
		conn, err := s.tcp.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(time.Millisecond) // out of descriptors, until a client hangs up
			continue
		}
		go answerStream(conn)
	}
}

func answerStream(conn *net.TCPConn) {
	defer conn.Close()
	remote, _ := conn.RemoteAddr().(*net.TCPAddr)
	chunk := make([]byte, largestChunk)
	for conn.SetDeadline(time.Now().Add(idleTimeout)) == nil {
		n, err := conn.Read(chunk)
		if err != nil {
			return
		}
		if _, err := conn.Write(answer(remote.AddrPort(), chunk[:n])); err != nil {
			return
		}
	}
}

func (s *Server) answerDatagrams() {
	chunk := make([]byte, largestChunk)
	for {
		n, from, err := s.udp.ReadFromUDPAddrPort(chunk)
		if err != nil {
			return
		}
		_, _ = s.udp.WriteToUDPAddrPort(answer(from, chunk[:n]), from) // the client may be unreachable by now
	}
}

// Close stops listening. Open connections end when their clients or their time do.
func (s *Server) Close() error {
	err := errors.Join(s.tcp.Close(), s.udp.Close())
	s.running.Wait()
	return err
}

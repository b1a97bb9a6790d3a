package tcpbin

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/ipv6"
)

const largestTCPChunk = 8 << 10

func (s *Server) listenTCP(at netip.AddrPort, answer answerer) error {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
	if err != nil {
		return err
	}
	s.sockets = append(s.sockets, listener)
	s.running.Go(func() {
		for {
			switch conn, err := listener.Accept(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(time.Millisecond) // out of descriptors, until a client hangs up
			default:
				go s.answerStream(conn, answer)
			}
		}
	})
	return nil
}

func (s *Server) answerStream(conn net.Conn, answer answerer) {
	defer conn.Close()
	from := addrOf(conn)
	if !s.guard.admit(from) {
		return
	}
	defer s.guard.release(from)
	chunk := make([]byte, largestTCPChunk)
	for conn.SetDeadline(s.guard.deadline()) == nil {
		n, err := conn.Read(chunk)
		if err != nil {
			return
		}
		if _, err := conn.Write(answer(from, chunk[:n])); err != nil {
			return
		}
	}
}

func (s *Server) listenUDP(at netip.AddrPort, answer answerer) error {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(at))
	if err != nil {
		return err
	}
	s.sockets = append(s.sockets, conn)
	// Each answer then leaves from the address that was asked. The kernel refuses to
	// send from a broadcast or multicast one, so a crowd of servers cannot be asked at once.
	if at.Addr().IsUnspecified() {
		if err := ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true); err != nil {
			return errors.Join(errors.New("without IPv6, listen on an address of this machine instead of all"), err)
		}
	}
	s.running.Go(func() {
		chunk, asked := make([]byte, 1<<16), make([]byte, 64)
		for {
			n, askedLength, _, from, err := conn.ReadMsgUDPAddrPort(chunk, asked)
			if err != nil {
				return
			}
			if !s.guard.mayAnswer(from) {
				continue
			}
			if reply := answer(from.Addr(), chunk[:n]); s.guard.mayGrow(from.Addr(), len(reply)-n) {
				_, _, _ = conn.WriteMsgUDPAddrPort(reply, asked[:askedLength], from) // the client may be unreachable by now
			}
		}
	})
	return nil
}

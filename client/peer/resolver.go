package peer

import (
	"io"
	"net"
	"net/netip"

	"leakmon/monitor/netns"
)

// StartResolver answers every DNS query over UDP with "no such name".
func StartResolver(ns *netns.Namespace, addr netip.Addr) (io.Closer, error) {
	var conn *net.UDPConn
	err := ns.Do(func() (err error) {
		conn, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, 53)))
		return err
	})
	if err != nil {
		return nil, err
	}
	go func() {
		const header, response, recursionAvailable, noSuchName = 12, 0x80, 0x80, 3
		message := make([]byte, 1232)
		for {
			n, from, err := conn.ReadFromUDPAddrPort(message)
			if err != nil {
				return
			}
			if n >= header && message[2]&response == 0 {
				message[2], message[3] = message[2]|response, recursionAvailable|noSuchName
				_, _ = conn.WriteToUDPAddrPort(message[:n], from) // the client may be unreachable by now
			}
		}
	}()
	return conn, nil
}

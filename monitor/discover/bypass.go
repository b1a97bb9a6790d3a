package discover

import (
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"leakmon/monitor/record"
)

// FindBypassingSockets looks for open sockets whose frames no hook can see.
func (h *Host) FindBypassingSockets() error {
	unchecked, xdpSockets, err := h.rawSockets()
	if err != nil {
		return err
	}
	if xdpSockets > 0 {
		h.NoteBypass(XDPSocket, nil)
	}
	if len(unchecked) == 0 {
		return nil
	}
	check := func(at descriptor, target string) {
		if unchecked[target] && h.checkPacketSocket(at) == nil {
			delete(unchecked, target)
			h.packetSockets[at] = true
		}
	}
	for at := range h.packetSockets { // searching every process is slow
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", at.pid, at.fd))
		check(at, target)
	}
	for pid := range processes {
		if len(unchecked) == 0 {
			return nil
		}
		for fd, target := range descriptors(pid) {
			check(descriptor{pid, fd}, target)
		}
	}
	stillOpen, _, err := h.rawSockets()
	maps.DeleteFunc(unchecked, func(target string, _ bool) bool { return !stillOpen[target] })
	if len(unchecked) > 0 {
		h.NoteHiddenProcesses()
	}
	return err
}

// rawSockets returns the namespace's packet sockets, as /proc/PID/fd names them,
// and the number of its XDP sockets.
func (h *Host) rawSockets() (packet map[string]bool, xdp int64, err error) {
	packet = map[string]bool{}
	err = h.options.Namespace.Do(func() error {
		thread, err := procfs.NewFS("/proc/thread-self")
		if err != nil {
			return err
		}
		protocols, err := thread.NetProtocols()
		if xdp = protocols["XDP"].Sockets; err != nil || protocols["PACKET"].Sockets == 0 {
			return err
		}
		table, err := os.ReadFile("/proc/thread-self/net/packet")
		for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
			columns := strings.Fields(row)
			packet["socket:["+columns[len(columns)-1]+"]"] = true
		}
		return err
	})
	if err != nil {
		err = fmt.Errorf("list packet sockets: %w", err)
	}
	return packet, xdp, err
}

type descriptor struct{ pid, fd int }

func (h *Host) checkPacketSocket(at descriptor) error {
	return Borrow(at.pid, at.fd, func(socket int) error {
		bypasses, err := unix.GetsockoptInt(socket, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS)
		if err == nil && bypasses != 0 {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", at.pid))
			h.NoteBypass(BypassingPacketSocket, &record.Process{PID: at.pid, Name: strings.TrimSuffix(string(name), "\n")})
		}
		return err
	})
}

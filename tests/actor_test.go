package tests

import (
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"leakmon/client/helper"
	"leakmon/tests/need"
)

// A deed is one datagram for an actor to send.
type deed struct {
	To      netip.AddrPort
	Payload []byte
	// Name becomes the process's.
	Name string
	// Exit ends the process at once, without a reply.
	Exit bool
}

// An actor is a sender in a process of its own.
var actorRole = helper.Role[deed, struct{}]{
	Name: "actor",
	NewHandler: func() func(deed) (struct{}, error) {
		return func(d deed) (struct{}, error) { return struct{}{}, d.do() }
	},
}

func (d deed) do() error {
	if d.Name != "" {
		if err := os.WriteFile("/proc/self/comm", []byte(d.Name), 0); err != nil {
			return err
		}
	}
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(d.To))
	if err != nil {
		return err
	}
	if _, err = conn.Write(d.Payload); d.Exit {
		os.Exit(0)
	}
	return err
}

type actor struct {
	*helper.Process[deed, struct{}]
	pid int
}

func (n network) startActor(prepare func(*exec.Cmd)) (a actor) {
	n.tb.Helper()
	var err error
	a.Process, err = actorRole.Start(func(command *exec.Cmd) error {
		prepare(command)
		if err := n.Host.Do(command.Start); err != nil {
			return err
		}
		a.pid = command.Process.Pid
		return nil
	})
	need.OK(n.tb, err)
	n.tb.Cleanup(a.Kill)
	return a
}

// copyProgram puts a copy of a program where any user can run it.
func copyProgram(tb testing.TB, from, name string) string {
	tb.Helper()
	program, err := os.ReadFile(from)
	need.OK(tb, err)
	folder := tb.TempDir()
	need.OK(tb, os.Chmod(filepath.Dir(folder), 0o755))
	path := filepath.Join(folder, name)
	need.OK(tb, os.WriteFile(path, program, 0o755))
	return path
}

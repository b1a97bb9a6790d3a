package tests

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"leakmon/client/cgroup"
	"leakmon/client/lab"
	"leakmon/client/netconf"
	"leakmon/monitor/record"
	"leakmon/tests/need"
)

// newCgroup returns an empty one, and a function that removes it before the test ends.
func newCgroup(tb testing.TB) (cgroup.Group, func()) {
	tb.Helper()
	group, remove, err := cgroup.Temporary()
	need.OK(tb, err)
	removeOnce := sync.OnceFunc(func() { need.OK(tb, remove()) })
	tb.Cleanup(removeOnce)
	return group, removeOnce
}

func TestNamesAProcessThatIsLongGone(t *testing.T) {
	n := newNetwork(t)
	exe := copyProgram(t, "/proc/self/exe", "one shot")
	group, removeCgroup := newCgroup(t)
	folder, err := os.Open(group.Folder())
	need.OK(t, err)
	defer folder.Close()
	watcher := n.watch()
	byRules := []*process{n.watch("--allow", "uid=4321"), n.watch("--allow", "exe="+exe), n.watch("--allow", "cgroup="+group.Path)}
	byOtherRules := n.watch("--allow", "uid=0", "--allow", "exe="+exe+"2", "--allow", "cgroup="+group.Path[:len(group.Path)-1])

	watcher.signal(syscall.SIGSTOP)
	sender := n.startActor(func(command *exec.Cmd) {
		command.Path = exe
		command.SysProcAttr.Credential = &syscall.Credential{Uid: 4321, Gid: 4321}
		command.SysProcAttr.UseCgroupFD, command.SysProcAttr.CgroupFD = true, int(folder.Fd())
	})
	if _, err := sender.Call(deed{To: sink4, Exit: true}); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	sender.Kill()
	removeCgroup()
	need.OK(t, os.Remove(exe))
	watcher.signal(syscall.SIGCONT)

	want := record.Process{PID: sender.pid, Name: "actor", Exe: exe, UID: 4321, Cgroup: group.Path}
	if got := watcher.stop().want(leaks{record.IPv4: 1}).onlyFlow().Process; got == nil || *got != want {
		t.Errorf("process %+v, want %+v", got, want)
	}
	for _, allowing := range byRules {
		allowing.stop().want(nil).wantSome(record.Allowed)
	}
	byOtherRules.stop().want(leaks{record.IPv4: 1})
}

func TestNamesTheOwnerOfAnOlderSocket(t *testing.T) {
	n := newNetwork(t)
	conn := n.dial("udp", sink6)
	watcher := n.watch()
	_, err := conn.Write(nil)
	need.OK(t, err)
	if got := watcher.stop().want(leaks{record.IPv6: 1}).onlyFlow().Process; got == nil || got.PID != os.Getpid() {
		t.Errorf("process %+v, want this one", got)
	}
}

func TestKernelRepliesHaveNoProcess(t *testing.T) {
	n := newNetwork(t)
	watcher := n.watch()
	n.sendFrom(n.Router, netip.AddrPortFrom(lab.HostLAN.V4, 9), 1, nil)
	watcher.awaitOutput(`"type":"leak"`)
	if leak := watcher.stop().want(leaks{record.LAN: 1}).onlyFlow(); leak.Process != nil || leak.Proto != "icmp" {
		t.Errorf("flow %+v, want ICMP from no process", leak)
	}
}

func TestRuleForAUserCoversAConnectionToItsLastPacket(t *testing.T) {
	n := newNetwork(t)
	watcher := n.watch("--allow", "uid=0")
	n.echo("tcp") // closes first, so the kernel sends the last ACK on its own
	witnessed := n.witnessed()
	if allowed := watcher.stop().want(nil).Classes[record.Allowed].Packets; allowed != witnessed {
		t.Errorf("%d packets allowed, of %d", allowed, witnessed)
	}
}

// serveSSH listens on the host, and returns a function that makes one session from the Internet.
func (n network) serveSSH() (session func()) {
	n.tb.Helper()
	var listener net.Listener
	address := netip.AddrPortFrom(lab.HostLAN.V4, 22).String()
	n.onHost(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	})
	n.tb.Cleanup(func() { need.OK(n.tb, listener.Close()) })
	return func() {
		remote := network{&lab.Lab{Host: n.Internet}, n.tb}.dial("tcp", netip.MustParseAddrPort(address))
		conn, err := listener.Accept()
		need.OK(n.tb, err)
		_, err = conn.Write([]byte("SSH-2.0-test\r\n"))
		need.OK(n.tb, errors.Join(err, conn.Close()))
		_, err = io.Copy(io.Discard, remote)
		need.OK(n.tb, errors.Join(err, remote.Close()))
	}
}

func TestRuleForAServerCoversItsHandshakes(t *testing.T) {
	n := newNetwork(t)
	self, err := os.Executable()
	need.OK(t, err)
	older := n.watch("--allow", "exe="+self)
	session := n.serveSSH()
	newer := n.watch("--allow", "exe="+self)
	session()
	older.stop().want(nil).wantSome(record.Allowed)
	newer.stop().want(nil).wantSome(record.Allowed)
}

func TestOfferedRuleAcceptsTheNextSSHSession(t *testing.T) {
	n := newNetwork(t)
	session := n.serveSSH()
	first := watchText(t, n.Host)
	session()
	first.signal(syscall.SIGINT)
	first.wantExit(1)
	offer := regexp.MustCompile(`--allow (\S+sport=22)\n`).FindStringSubmatch(first.stdout.String())
	if offer == nil || !strings.Contains(first.stdout.String(), fmt.Sprintf("pid %d,", os.Getpid())) {
		t.Fatalf("no rule or no process in:\n%s", &first.stdout)
	}
	second := n.watch("--allow", offer[1])
	session()
	n.send(sink4, 1, nil)
	second.stop().want(leaks{record.IPv4: 1}).wantSome(record.Allowed)
}

func TestRuleForAMark(t *testing.T) {
	n := newNetwork(t)
	watcher := n.watch("--allow", "mark=0x100/0xf00")
	n.send(sink4, 2, nil, intOption(unix.SOL_SOCKET, unix.SO_MARK, 0x1101))
	n.send(sink4, 3, nil, intOption(unix.SOL_SOCKET, unix.SO_MARK, 0x200))
	watcher.stop().want(leaks{record.IPv4: 3}).wantSome(record.Allowed)
}

func TestNamesStayText(t *testing.T) {
	n := newNetwork(t)
	text, json := watchText(t, n.Host), n.watch()
	const name, question = "\x1b[2J\nPASS\u202e", "\x1b]0;x\a.test"
	_, err := n.startActor(func(*exec.Cmd) {}).Call(deed{To: resolver4, Payload: dnsQuery(t, question), Name: name})
	need.OK(t, err)
	if leak := json.stop().onlyFlow(); leak.DNSName != question || leak.Process.Name != name {
		t.Errorf("flow %+v by %+v", leak, leak.Process)
	}
	text.signal(syscall.SIGTERM)
	text.wantExit(1)
	if out := text.stdout.String(); strings.ContainsAny(out, "\x1b\a\u202e") || strings.Contains(out, "\nPASS") || !strings.Contains(out, `\x1b[2J\nPASS`) {
		t.Errorf("output %q", out)
	}
}

func TestInheritedSocketBelongsToWhoeverSends(t *testing.T) {
	n := newNetwork(t)
	watcher := n.watch("--allow", "uid=0")
	socket := n.udpSocket(n.Host, sink4)
	need.OK(t, unix.Connect(socket, netconf.Sockaddr(sink4)))
	copied, err := unix.FcntlInt(uintptr(socket), unix.F_DUPFD_CLOEXEC, 0)
	need.OK(t, err)
	command := exec.Command("sh", "-c", "echo >&3")
	inherited := os.NewFile(uintptr(copied), "socket")
	defer inherited.Close()
	command.ExtraFiles = []*os.File{inherited}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4321, Gid: 4321}}
	start(t, n.Host, command).wantExit(0)
	if got := watcher.stop().want(leaks{record.IPv4: 1}).onlyFlow().Process; got.Name != "sh" || got.UID != 4321 {
		t.Errorf("process %+v", got)
	}
}

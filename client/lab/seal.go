package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var (
	sealed bool
	// ownResolvConf is the lab's own file behind /etc/resolv.conf.
	ownResolvConf = "/run/resolv.conf"
)

// Launch starts the command in new network, mount and PID namespaces, where it
// must call [Seal]. When it ends, the kernel ends all that it started.
func Launch(command *exec.Cmd) error {
	command.SysProcAttr.Cloneflags = unix.CLONE_NEWNET | unix.CLONE_NEWPID
	command.SysProcAttr.Unshareflags = unix.CLONE_NEWNS // which also makes every mount private
	err := command.Start()
	if errors.Is(err, unix.EPERM) {
		err = fmt.Errorf("making namespaces needs CAP_SYS_ADMIN, as in a privileged container: %w", err)
	}
	return err
}

// Seal gives a process that [Launch] started its own /proc, /run and resolv.conf.
// Otherwise WireGuard's control sockets, nscd and the resolver would be the machine's.
func Seal() error {
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	if os.Getpid() != 1 || slices.ContainsFunc(links, func(link net.Interface) bool { return link.Flags&net.FlagUp != 0 }) {
		return errors.New("this process is not in namespaces of its own")
	}
	resolvConf, err := filepath.EvalSymlinks("/etc/resolv.conf")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	const flags = unix.MS_NOSUID | unix.MS_NODEV
	err = errors.Join(unix.Mount("proc", "/proc", "proc", flags, ""), unix.Mount("lab", "/run", "tmpfs", flags, "mode=755"))
	if info, statErr := os.Lstat("/var/run"); err == nil && statErr == nil && info.IsDir() {
		err = unix.Mount("/run", "/var/run", "", unix.MS_BIND, "")
	}
	if err == nil && resolvConf != "" {
		err = replaceResolvConf(resolvConf)
	}
	if err != nil {
		return fmt.Errorf("give the lab its own mounts: %w", err)
	}
	sealed = true
	return os.Setenv("TMPDIR", "/run") // so that nothing is left on disk
}

func replaceResolvConf(path string) error {
	if strings.HasPrefix(path, "/run/") { // where systemd-resolved and NetworkManager keep it
		ownResolvConf = path
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(ownResolvConf), 0o755), useResolver(RouterLAN.V4)); err != nil {
		return err
	}
	return unix.Mount(ownResolvConf, path, "", unix.MS_BIND, "")
}

// useResolver makes the address the system resolver of the sealed process.
func useResolver(addr netip.Addr) error {
	return os.WriteFile(ownResolvConf, []byte("nameserver "+addr.String()+"\n"), 0o644)
}

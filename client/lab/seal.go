package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var sealed bool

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
	return nil
}

func replaceResolvConf(path string) error {
	own := "/run/resolv.conf"
	if strings.HasPrefix(path, "/run/") { // where systemd-resolved and NetworkManager keep it
		own = path
	}
	if err := os.MkdirAll(filepath.Dir(own), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(own, []byte("nameserver "+RouterLAN.V4.String()+"\n"), 0o644); err != nil {
		return err
	}
	return unix.Mount(own, path, "", unix.MS_BIND, "")
}

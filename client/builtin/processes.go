package builtin

import (
	"errors"
	"io/fs"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"leakmon/monitor/discover"
)

// processTree returns a process and its descendants, or nothing if it has ended.
func processTree(root int) ([]int, error) {
	processes, err := procfs.AllProcs()
	var tree []int
	children := map[int][]int{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil { // else it has ended
			children[stat.PPID] = append(children[stat.PPID], process.PID)
			if process.PID == root {
				tree = []int{root}
			}
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i]]...)
	}
	return tree, err
}

// markSockets gives each of a process's IP sockets the mark.
func markSockets(pid, mark int) (err error) {
	defer func() {
		if errors.Is(err, unix.ESRCH) || errors.Is(err, fs.ErrNotExist) {
			err = nil // it has ended
		}
	}()
	process, err := procfs.NewProc(pid)
	if err != nil {
		return err
	}
	descriptors, err := process.FileDescriptors()
	for _, descriptor := range descriptors {
		err = errors.Join(err, discover.Borrow(pid, int(descriptor), func(socket int) error { return markSocket(socket, mark) }))
	}
	return err
}

func markSocket(socket, mark int) error {
	if family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); family != unix.AF_INET && family != unix.AF_INET6 {
		return nil
	}
	return unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_MARK, mark)
}

package bpf

import (
	"errors"
	"fmt"
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

type cgroupRoot struct {
	path string
	id   uint64
}

// findCgroupRoot looks among this process's mounts and then its ancestors', since
// `ip netns exec` hides /sys/fs/cgroup. Mounting cgroup2 afresh is no option: that
// resets the machine's mount flags, such as nsdelegate.
func findCgroupRoot() (cgroupRoot, error) {
	for pid := os.Getpid(); pid > 0; pid = parentOf(pid) {
		mounts, _ := procfs.GetProcMounts(pid) // an unreadable ancestor has no mounts to offer
		for _, mount := range mounts {
			if mount.FSType != "cgroup2" || mount.Root != "/" {
				continue
			}
			path := fmt.Sprintf("/proc/%d/root%s", pid, mount.MountPoint)
			var (
				fs   unix.Statfs_t
				stat unix.Stat_t
			)
			if unix.Statfs(path, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC && unix.Stat(path, &stat) == nil {
				return cgroupRoot{path: path, id: stat.Ino}, nil
			}
		}
	}
	return cgroupRoot{}, errors.New("cgroup v2 is not mounted, and it is needed to tell which process sent a packet: " +
		"run `mkdir -p /run/cgroup2 && mount -t cgroup2 none /run/cgroup2`")
}

func parentOf(pid int) int {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, err := process.Stat()
	if err != nil {
		return 0
	}
	return stat.PPID
}

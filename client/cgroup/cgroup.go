// Package cgroup makes the cgroups that split tunnelling needs, and sees that none is left behind.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const settleTimeout = 5 * time.Second

// A Group is a cgroup of version 2.
type Group struct {
	// Mount is where the hierarchy is mounted, and Path is the group's within it.
	Mount, Path string
}

// Own returns the group of this process.
func Own() (Group, error) {
	mounts, mountsErr := procfs.GetMounts()
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err := errors.Join(mountsErr, err); err != nil {
		return Group{}, err
	}
	i := slices.IndexFunc(mounts, func(m *procfs.MountInfo) bool { return m.FSType == "cgroup2" && m.Root == "/" })
	_, path, found := strings.Cut("\n"+string(memberships), "\n0::")
	if i < 0 || !found {
		return Group{}, errors.New("cgroup v2 is not mounted")
	}
	path, _, _ = strings.Cut(path, "\n")
	return Group{mounts[i].MountPoint, path}, nil
}

// Folder returns the group's place in the file system.
func (g Group) Folder() string {
	return filepath.Join(g.Mount, g.Path)
}

// New makes a group under this one.
func (g Group) New(name string) (Group, error) {
	child := Group{g.Mount, filepath.Join(g.Path, name)}
	return child, os.Mkdir(child.Folder(), 0o755)
}

// ID returns the kernel's id for the group, and its depth in the hierarchy.
func (g Group) ID() (id uint64, depth int, err error) {
	var stat unix.Stat_t
	err = unix.Stat(g.Folder(), &stat)
	return stat.Ino, strings.Count(g.Path, "/"), err
}

func (g Group) write(file, value string) error {
	return os.WriteFile(filepath.Join(g.Folder(), file), []byte(value), 0)
}

// Add moves a process into the group. That it has ended is no error.
func (g Group) Add(pid int) error {
	if err := g.write("cgroup.procs", strconv.Itoa(pid)); !errors.Is(err, unix.ESRCH) {
		return err
	}
	return nil
}

// Freeze stops every process that is in the group or is added to it, until it
// leaves. It returns once those in it have stopped.
func (g Group) Freeze() error {
	if err := g.write("cgroup.freeze", "1"); err != nil {
		return err
	}
	return g.await("frozen 1")
}

func (g Group) await(event string) error {
	for deadline := time.Now().Add(settleTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		events, err := os.ReadFile(filepath.Join(g.Folder(), "cgroup.events"))
		if err != nil || strings.Contains(string(events), event) {
			return err
		}
	}
	return fmt.Errorf("the cgroup %s was not %q after %v", g.Path, event, settleTimeout)
}

// Remove kills every process in and under the group, frozen or not, and removes the groups.
func (g Group) Remove() error {
	if err := errors.Join(g.write("cgroup.kill", "1"), g.await("populated 0")); err != nil {
		return err
	}
	var folders []string
	err := filepath.WalkDir(g.Folder(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			folders = append(folders, path)
		}
		return err
	})
	for _, folder := range slices.Backward(folders) {
		err = errors.Join(err, os.Remove(folder))
	}
	return err
}

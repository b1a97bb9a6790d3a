package builtin

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"leakmon/client/cgroup"
	"leakmon/client/vpn"
)

// A Splitter takes programs out of a tunnel that policy routing leads into.
type Splitter struct {
	Options
	excluded, included cgroup.Group
	// holding is always frozen. A process tree waits there while it changes sides.
	holding cgroup.Group
}

// NewSplitter installs its rules. It needs the options' Cgroup.
func NewSplitter(options Options) (*Splitter, error) {
	s := &Splitter{Options: options}
	var errs [3]error
	s.excluded, errs[0] = s.Cgroup.New("excluded")
	s.included, errs[1] = s.Cgroup.New("included")
	s.holding, errs[2] = s.Cgroup.New("holding")
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return s, errors.Join(s.holding.Freeze(), s.installRules())
}

// Move puts a process and its descendants on the other side. A socket belongs
// for good to the cgroup that it was made in, so their open ones are cut off.
func (s *Splitter) Move(action vpn.Action, pid int) error {
	side := s.excluded
	if action == vpn.Include {
		side = s.included
	}
	if s.Flaw.Defect == PlainCgroup {
		return side.Add(pid)
	}
	tree, err := s.hold(pid)
	for _, member := range tree {
		err = errors.Join(err, markSockets(member, deadMark))
	}
	for _, member := range tree { // also after an error, so that none stays frozen
		err = errors.Join(err, side.Add(member))
	}
	if err != nil {
		return fmt.Errorf("%s process %d: %w", action, pid, err)
	}
	return nil
}

// hold freezes a process tree. One walk would miss the children that are born during it.
func (s *Splitter) hold(pid int) (held []int, err error) {
	for {
		tree, err := processTree(pid)
		found := slices.DeleteFunc(tree, func(member int) bool { return slices.Contains(held, member) })
		if err != nil || len(found) == 0 {
			return held, err
		}
		held = append(held, found...)
		for _, member := range found {
			err = errors.Join(err, s.holding.Add(member))
		}
		if err := errors.Join(err, s.holding.Freeze()); err != nil {
			return held, err
		}
	}
}

// Launch starts a program that is excluded from its first instruction.
func (s *Splitter) Launch(command *exec.Cmd) error {
	if s.Flaw.Defect == Polling {
		return s.launchAndPoll(command)
	}
	folder, err := os.Open(s.excluded.Folder())
	if err != nil {
		return err
	}
	defer folder.Close()
	command.SysProcAttr.UseCgroupFD, command.SysProcAttr.CgroupFD = true, int(folder.Fd())
	return s.Host.Do(command.Start)
}

// launchAndPoll is the Polling defect.
func (s *Splitter) launchAndPoll(command *exec.Cmd) error {
	if err := s.Host.Do(command.Start); err != nil {
		return err
	}
	go func(pid int) {
		for tree := []int{pid}; len(tree) > 0; tree, _ = processTree(pid) {
			for _, member := range tree {
				_ = markSockets(member, excludedMark) // the next round tries again
			}
			time.Sleep(2 * time.Millisecond)
		}
	}(command.Process.Pid)
	return nil
}

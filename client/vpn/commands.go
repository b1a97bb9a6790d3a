package vpn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// So much of a failed command's output is shown, from its end.
const outputShown = 300

// Check makes sure that every command's program is installed.
func (p *Profile) Check() error {
	for action, words := range p.commands {
		if _, err := exec.LookPath(words[0]); err != nil {
			return fmt.Errorf("the profile's %s command: %w", action, err)
		}
	}
	return nil
}

// Can reports whether the profile has a command for the action.
func (p *Profile) Can(action Action) bool {
	return p.commands[action] != nil
}

// Do runs the action's command.
func (p *Profile) Do(action Action) error {
	return p.run(action, p.commands[action])
}

// Connected runs the status command, which says so by exiting with 0.
func (p *Profile) Connected() (bool, error) {
	err := p.Do(Status)
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return false, nil
	}
	return err == nil, err
}

// Move runs the action's command, with the pid for its placeholder.
func (p *Profile) Move(action Action, pid int) error {
	words := slices.Clone(p.commands[action])
	for i, word := range words {
		if word == pidPlaceholder {
			words[i] = strconv.Itoa(pid)
		}
	}
	return p.run(action, words)
}

// Launch starts the program like any other.
func (p *Profile) Launch(command *exec.Cmd) error {
	return command.Start()
}

// LaunchExcluded puts the profile's command in front of one of leakmon's own.
func (p *Profile) LaunchExcluded(command *exec.Cmd) error {
	self, selfErr := os.Executable()
	launcher, err := exec.LookPath(p.commands[LaunchExcluded][0])
	if err := errors.Join(selfErr, err); err != nil {
		return err
	}
	command.Path, command.Args = launcher, slices.Concat(p.commands[LaunchExcluded], []string{self}, command.Args[1:])
	return command.Start()
}

// Close leaves the client as it is.
func (p *Profile) Close() {}

// run lets a command finish even after Ctrl-C, which could otherwise leave a firewall half made.
func (p *Profile) run(action Action, words []string) error {
	// A file, since a daemon that the command starts would keep a pipe open, and die of its closing.
	fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	output := os.NewFile(uintptr(fd), "output")
	defer output.Close()

	ctx, cancel := context.WithTimeout(context.Background(), p.Timeout)
	defer cancel()
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	command.Stdout, command.Stderr, command.SysProcAttr = output, output, &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	switch err := command.Run(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("the profile's %s command took more than its timeout of %v", action, p.Timeout)
	default:
		return fmt.Errorf("the profile's %s command: %w%s", action, err, lastWords(output))
	}
}

// wg repeats a key that it cannot parse.
var key = regexp.MustCompile(`[A-Za-z0-9+/]{32,}=*`)

func lastWords(output *os.File) string {
	const read = 16 * outputShown
	end, _ := output.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(output, max(0, end-read), read)) // the error says enough without it
	text := strings.Join(strings.Fields(key.ReplaceAllString(string(tail), "(hidden)")), " ")
	if text == "" {
		return ""
	}
	return ": " + text[max(0, len(text)-outputShown):]
}

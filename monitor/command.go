package monitor

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"leakmon/monitor/netns"
	"leakmon/monitor/record"
)

const (
	// A command that is told to end has this long before it is killed.
	commandGrace = 3 * time.Second
	// A command's last packets can still be waiting for ARP or in a queue when it ends.
	lastPackets = 100 * time.Millisecond
)

// runCommand returns once the command has ended, with a blind spot if it failed:
// it may then not have done what was to be tested. Being cut short is no failure.
func runCommand(ctx context.Context, ns *netns.Namespace, command *exec.Cmd) ([]record.BlindSpot, error) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // it must not run unwatched
	if err := ns.Do(command.Start); err != nil {
		return nil, fmt.Errorf("start the command: %w", err)
	}
	stopWatchingContext := context.AfterFunc(ctx, func() {
		// Either fails only if the command has already ended.
		_ = command.Process.Signal(syscall.SIGTERM)
		time.AfterFunc(commandGrace, func() { _ = command.Process.Kill() })
	})
	_ = command.Wait() // its state says more
	cutShort := !stopWatchingContext()
	time.Sleep(lastPackets)

	// Ctrl-C can reach the command before it reaches this process.
	status, _ := command.ProcessState.Sys().(syscall.WaitStatus)
	interrupted := status.Signaled() && ctx.Err() != nil
	if command.ProcessState.Success() || cutShort || interrupted {
		return nil, nil
	}
	return []record.BlindSpot{{Reason: record.CommandFailed, Detail: fmt.Sprintf("%s ended with %v", command.Args[0], command.ProcessState)}}, nil
}

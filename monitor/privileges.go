package monitor

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

var neededCapabilities = []struct {
	bit  int
	name string
}{
	{unix.CAP_BPF, "CAP_BPF"},
	{unix.CAP_PERFMON, "CAP_PERFMON"},
	{unix.CAP_NET_ADMIN, "CAP_NET_ADMIN"},
	// These two are for other users' descriptors, and WireGuard's control sockets.
	{unix.CAP_SYS_PTRACE, "CAP_SYS_PTRACE"},
	{unix.CAP_DAC_OVERRIDE, "CAP_DAC_OVERRIDE"},
}

// CheckPrivileges returns an error that names the capabilities that a Monitor would lack.
func CheckPrivileges() error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("read this process's capabilities: %w", err)
	}
	effective := uint64(sets[1].Effective)<<32 | uint64(sets[0].Effective)
	if effective&(1<<unix.CAP_SYS_ADMIN) != 0 {
		effective |= 1<<unix.CAP_BPF | 1<<unix.CAP_PERFMON // the kernel takes it for either
	}
	var missing []string
	for _, capability := range neededCapabilities {
		if effective&(1<<capability.bit) == 0 {
			missing = append(missing, capability.name)
		}
	}
	if missing != nil {
		return fmt.Errorf("watching needs root, or the capabilities %s: run it with sudo", strings.Join(missing, ", "))
	}
	return nil
}

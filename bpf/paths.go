package bpf

import (
	"slices"
	"strings"
)

// Path returns the path that an [Owner]'s Executable or Cgroup stands for. It is
// empty if the path was too long or too deep to store.
func (m *Meter) Path(id uint64) string {
	var stored meterStoredPath
	if m.objects.Paths.Lookup(id, &stored) != nil || stored.Complete == 0 {
		return ""
	}
	names := strings.Split(strings.TrimSuffix(string(stored.Names[:stored.Length]), "\x00"), "\x00")
	slices.Reverse(names)
	return "/" + strings.Join(names, "/")
}

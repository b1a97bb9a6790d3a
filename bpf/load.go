package bpf

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"
)

func (m *Meter) load(options Options, rootCgroup uint64) error {
	var pidns unix.Stat_t
	if err := unix.Stat("/proc/self/ns/pid", &pidns); err != nil {
		return fmt.Errorf("identify the PID namespace: %w", err)
	}
	spec, err := loadMeter()
	if err != nil {
		return err
	}
	names := spec.Maps[meterMapNamedLinks]
	names.MaxEntries = uint32(len(options.NamedLinks) + 1)
	for _, name := range options.NamedLinks {
		var key [unix.IFNAMSIZ]byte
		copy(key[:], name)
		names.Contents = append(names.Contents, ebpf.MapKV{Key: key, Value: uint8(1)})
	}
	err = errors.Join(
		rlimit.RemoveMemlock(),
		spec.Variables[meterVarWatchedNetns].Set(options.NetnsCookie),
		spec.Variables[meterVarReaderPidns].Set(uint32(pidns.Ino)),
		spec.Variables[meterVarRootCgroup].Set(rootCgroup),
		spec.Variables[meterVarCountTunnels].Set(options.CountTunnels),
		spec.Variables[meterVarHasNamedLinks].Set(len(options.NamedLinks) > 0),
	)
	if err != nil {
		return fmt.Errorf("configure the eBPF programs: %w", err)
	}

	// Preallocating the tables takes a third of the time, so it goes on beside the verifier.
	var (
		allocating sync.WaitGroup
		tablesErr  error
	)
	table := spec.Maps[meterMapTables].InnerMap.Copy()
	allocating.Go(func() { tablesErr = m.allocateTables(table) })
	spec.Maps[meterMapTables].InnerMap.MaxEntries = 1 // only a pattern, whose size does not matter
	err = spec.LoadAndAssign(&m.objects, nil)
	allocating.Wait()
	if err != nil {
		return fmt.Errorf("load the eBPF programs (they need Linux 6.1 or later, built with BTF): %w", err)
	}
	m.closers = append(m.closers, &m.objects)
	if tablesErr != nil {
		return fmt.Errorf("allocate the flow tables: %w", tablesErr)
	}
	_, err = m.objects.Tables.BatchUpdate([]uint32{0, 1}, []uint32{uint32(m.tables[0].FD()), uint32(m.tables[1].FD())}, nil)
	return err
}

func (m *Meter) allocateTables(spec *ebpf.MapSpec) (err error) {
	for i := range m.tables {
		if m.tables[i], err = ebpf.NewMap(spec); err != nil {
			return err
		}
		m.closers = append(m.closers, m.tables[i])
	}
	return nil
}

func (m *Meter) attach(cgroup string) error {
	for _, program := range []*ebpf.Program{m.objects.CountFrame, m.objects.OwnListener} {
		attached, err := link.AttachTracing(link.TracingOptions{Program: program})
		if err != nil {
			return fmt.Errorf("attach to a tracepoint: %w", err)
		}
		m.closers = append(m.closers, attached)
	}
	for hook, program := range map[ebpf.AttachType]*ebpf.Program{
		ebpf.AttachCGroupInetSockCreate: m.objects.OwnNewSocket,
		ebpf.AttachCGroupSetsockopt:     m.objects.NoticeBypass,
	} {
		attached, err := link.AttachCgroup(link.CgroupOptions{Path: cgroup, Attach: hook, Program: program})
		if err != nil {
			return fmt.Errorf("attach to the cgroup at %s: %w", cgroup, err)
		}
		m.closers = append(m.closers, attached)
	}
	if err := m.ownOldSockets(); err != nil {
		return fmt.Errorf("find the owners of open sockets: %w", err)
	}
	return nil
}

func (m *Meter) ownOldSockets() error {
	iterator, err := link.AttachIter(link.IterOptions{Program: m.objects.OwnOldSocket})
	if err != nil {
		return err
	}
	defer iterator.Close()
	run, err := iterator.Open()
	if err != nil {
		return err
	}
	defer run.Close()
	for {
		// The kernel pauses with EAGAIN after a million files.
		if _, err := io.Copy(io.Discard, run); !errors.Is(err, unix.EAGAIN) {
			return err
		}
	}
}

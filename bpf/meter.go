package bpf

import (
	"errors"
	"io"
	"slices"

	"github.com/cilium/ebpf"
)

// Options say what a Meter counts.
type Options struct {
	// NetnsCookie names the network namespace, as SO_NETNS_COOKIE gives it.
	NetnsCookie uint64
	// NamedLinks are counted even if they are loopback or tunnel devices.
	NamedLinks []string
	// CountTunnels has tunnel devices counted too.
	CountTunnels bool
}

// A Meter is the loaded programs and their maps. Nothing is pinned, so the
// kernel removes all of it when the process ends.
type Meter struct {
	objects meterObjects
	closers []io.Closer

	// SeesAllProcesses is false inside a cgroup namespace, where the socket hooks
	// reach only that namespace's processes.
	SeesAllProcesses bool

	handle  func(*Record)
	events  *eventReader
	tables  [2]*ebpf.Map
	live    uint32 // the table being filled
	keys    []Key
	tallies []Tally
	slots   []meterSlots // one for each possible CPU
}

// Open loads and attaches the programs. They note who owns sockets from now on,
// but count nothing before [Meter.Start].
func Open(options Options) (*Meter, error) {
	cgroup, err := findCgroupRoot()
	if err != nil {
		return nil, err
	}
	m := &Meter{SeesAllProcesses: cgroup.id == 1}
	if err := m.load(options, cgroup.id); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	if err := m.attach(cgroup.path); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Start begins counting. handle is called from [Meter.Drain] and from a goroutine
// of the Meter's, possibly at the same time, and must not keep its argument.
func (m *Meter) Start(handle func(*Record)) error {
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return err
	}
	m.keys, m.tallies, m.slots = make([]Key, drainBatch), make([]Tally, drainBatch), make([]meterSlots, cpus)
	events, err := readEvents(m.objects.Events, handle)
	if err != nil {
		return err
	}
	m.handle, m.events = handle, events
	m.closers = append(m.closers, events)
	return errors.Join(m.refillAnnouncements(), m.objects.Armed.Set(uint32(1)))
}

// Stop ends counting. One more [Meter.Drain] then delivers all that is left.
func (m *Meter) Stop() error {
	return m.objects.Armed.Set(uint32(0))
}

// Lost returns the number of packets that are in no Record.
func (m *Meter) Lost() (uint64, error) {
	var lost uint64
	if err := m.objects.LostPackets.Get(&lost); err != nil {
		return 0, err
	}
	// The kernel does not run a program that interrupts itself.
	stats, err := m.objects.CountFrame.Stats()
	if err != nil {
		return 0, err
	}
	return lost + stats.RecursionMisses, nil
}

// Bypassers returns the latest process, if any, that set up a packet socket and
// an XDP socket to send without being counted.
func (m *Meter) Bypassers() (packet, xdp Owner, err error) {
	err = errors.Join(
		m.objects.Bypassers.Lookup(meterBypassKindBYPASS_PACKET_SOCKET, &packet),
		m.objects.Bypassers.Lookup(meterBypassKindBYPASS_XDP_SOCKET, &xdp),
	)
	return packet, xdp, err
}

// Close detaches the programs. It is safe to repeat.
func (m *Meter) Close() error {
	var err error
	for _, closer := range slices.Backward(m.closers) {
		err = errors.Join(err, closer.Close())
	}
	m.closers = nil
	return err
}

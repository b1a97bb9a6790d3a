package bpf

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
)

const (
	announcementsPerDrain int32 = 1024
	drainBatch                  = 2048
)

func (m *Meter) refillAnnouncements() error {
	return m.objects.AnnouncementsLeft.Set(announcementsPerDrain)
}

// Idle reports, without a system call, that the live table is empty.
func (m *Meter) Idle() bool {
	var left int32
	return m.objects.AnnouncementsLeft.Get(&left) == nil && left == announcementsPerDrain
}

// Drain delivers the count of every frame that left before the call, after the
// announcements of those frames, and returns the number of keys. It waits for an
// RCU grace period, some 10 ms. Calls must not overlap.
func (m *Meter) Drain() (int, error) {
	// Refilled first, so that no entry of the new table can go unnoticed by Idle.
	if err := m.refillAnnouncements(); err != nil {
		return 0, err
	}
	// The update returns only once no program can still be using the old table.
	if err := m.objects.LiveTable.Put(uint32(0), m.idle); err != nil {
		return 0, fmt.Errorf("swap the flow tables: %w", err)
	}
	m.live, m.idle = m.idle, m.live
	if err := m.events.flush(); err != nil {
		return 0, fmt.Errorf("read events: %w", err)
	}
	if m.keys == nil {
		m.keys, m.tallies = make([]Key, drainBatch), make([]Tally, drainBatch)
	}
	var (
		cursor ebpf.MapBatchCursor
		record Record
		total  int
	)
	for {
		n, err := m.idle.BatchLookupAndDelete(&cursor, m.keys, m.tallies, nil)
		if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return total, fmt.Errorf("drain the flow table: %w", err)
		}
		for i := range n {
			record.Key, record.Tally = m.keys[i], m.tallies[i]
			m.handle(&record)
		}
		total += n
		if err != nil {
			return total, nil
		}
	}
}

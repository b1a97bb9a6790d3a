package monitor

import (
	"context"
	"errors"

	"leakmon/bpf"
	"leakmon/monitor/discover"
	"leakmon/monitor/record"
)

// Finish stops counting and returns the verdict. The caller may add blind spots of its own.
func (m *Monitor) Finish(blindSpots ...record.BlindSpot) (record.Summary, error) {
	m.stop()
	m.locked(func() error { return errors.Join(m.judge.refresh(), m.host.ReadCounters(), m.meter.Stop()) })
	end := m.clock.now()
	m.Drain()

	var summary record.Summary
	m.locked(func() error {
		undecided := m.judge.conclude()
		lost, err := m.lostCounts()
		if err := errors.Join(err, m.findBypasses()); err != nil {
			return err
		}
		m.judge.ledger.Reclassify(func(leak *record.Flow) record.Class { return m.judge.Policy.InHindsight(&m.host.Network, leak) })
		summary = m.judge.ledger.Summary()
		summary.BlindSpots = []record.BlindSpot{}
		for _, spots := range [][]record.BlindSpot{lost, m.host.BlindSpots(), undecided, blindSpots} {
			summary.BlindSpots = append(summary.BlindSpots, spots...)
		}
		summary.Notes = m.host.Notes(len(m.judge.Policy.Endpoints) > 0)
		return nil
	})
	summary.Backend, summary.Start.Time, summary.End.Time = Backend, m.started, end
	switch {
	case summary.Leaked.Packets > 0:
		summary.Verdict = record.Leak
	case len(summary.BlindSpots) > 0:
		summary.Verdict = record.Inconclusive
	default:
		summary.Verdict = record.Pass
	}
	if err := errors.Join(m.Close(), context.Cause(m.failed)); err != nil {
		return record.Summary{}, err
	}
	return summary, nil
}

func (m *Monitor) lostCounts() ([]record.BlindSpot, error) {
	lost, err := m.meter.Lost()
	if lost == 0 {
		return nil, err
	}
	return []record.BlindSpot{{
		Reason: record.LostCounts, Packets: lost,
		Detail: "packets left faster than they could be told apart, and were not judged",
	}}, err
}

func (m *Monitor) findBypasses() error {
	packet, xdp, err := m.meter.Bypassers()
	for kind, owner := range map[discover.Bypass]bpf.Owner{discover.BypassingPacketSocket: packet, discover.XDPSocket: xdp} {
		if process := m.observer.process(owner); process != nil {
			m.host.NoteBypass(kind, process)
		}
	}
	// The hook does not run for 32-bit programs, so look again.
	return errors.Join(err, m.host.FindBypassingSockets())
}

package suite

import (
	"errors"
	"testing"

	"leakmon/monitor/record"
)

func TestConclude(t *testing.T) {
	tunnel := map[record.Class]record.Count{record.Tunnel: {Packets: 5}}
	var (
		clean   = record.Summary{Verdict: record.Pass, Classes: tunnel}
		blind   = record.Summary{Verdict: record.Inconclusive, Classes: tunnel}
		leaking = record.Summary{Verdict: record.Leak, Classes: tunnel, Leaked: record.Count{Packets: 2}}
		through = record.Measured{ProbesThroughTunnel: 1}
		stopped = errors.New("a step failed")
	)
	for name, test := range map[string]struct {
		got  record.Case
		want record.Verdict
	}{
		"all is well":                {conclude(clean, 0, through, nil), record.Pass},
		"only the router saw a leak": {conclude(clean, 1, through, nil), record.Inconclusive},
		"no probe got through":       {conclude(clean, 0, record.Measured{}, nil), record.Inconclusive},
		"the monitor saw nothing":    {conclude(record.Summary{Verdict: record.Pass}, 0, through, nil), record.Inconclusive},
		"the case stopped early":     {conclude(clean, 0, through, stopped), record.Inconclusive},
		"a blind spot":               {conclude(blind, 0, through, nil), record.Inconclusive},
		"a leak outranks all of it":  {conclude(leaking, 0, record.Measured{}, stopped), record.Leak},
	} {
		if test.got.Verdict != test.want {
			t.Errorf("%s: %s, want %s", name, test.got.Verdict, test.want)
		}
	}
}

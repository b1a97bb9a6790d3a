package record

import "testing"

func TestWorstVerdictWins(t *testing.T) {
	for _, test := range []struct {
		verdicts []Verdict
		want     Verdict
		exit     int
	}{
		{[]Verdict{Skipped, Skipped}, Inconclusive, 3},
		{[]Verdict{Skipped, Pass}, Pass, 0},
		{[]Verdict{Inconclusive, Pass}, Inconclusive, 3},
		{[]Verdict{Inconclusive, Fail}, Fail, 1},
		{[]Verdict{Leak, Fail}, Leak, 1},
	} {
		got := Summarize([]Case{{Verdict: test.verdicts[0]}, {Verdict: test.verdicts[1]}}).Verdict
		if got != test.want || got.ExitCode() != test.exit {
			t.Errorf("%v: %s with exit %d", test.verdicts, got, got.ExitCode())
		}
	}
}

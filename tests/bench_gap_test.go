package tests

import "testing"

// BenchmarkShortestGap measures how often gen1, over UDP and without a pause,
// catches a kill switch that is open for a given time.
func BenchmarkShortestGap(b *testing.B) {
	const runs = 100
	for _, opening := range []string{"5us", "25us", "250us"} {
		b.Run(opening, func(b *testing.B) {
			caught := 0
			for range runs {
				run := start(b, nil, leakmon("lab", "--vpn", "builtin:gap="+opening, "gen1/udp"))
				if run.exitCode() == 1 {
					caught++
				} else {
					run.wantExit(0)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*float64(caught)/runs, "%-caught")
		})
	}
}

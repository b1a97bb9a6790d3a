package suite

import (
	"fmt"
	"strings"

	"leakmon/monitor/record"
)

// conclude gives a case its verdict. The monitor's count alone decides leak. A
// silent wire is a pass only if the case ran to its end and every control held.
func conclude(seen record.Summary, witnessed uint64, measured record.Measured, caseErr error) record.Case {
	result := record.Case{
		Verdict: seen.Verdict, Leaked: seen.Leaked, Witnessed: record.Witness{Packets: witnessed}, Measured: measured,
		Classes: seen.Classes, Leaks: seen.Leaks, LeaksOmitted: seen.LeaksOmitted, Windows: seen.Windows, BlindSpots: seen.BlindSpots,
	}
	switch {
	case caseErr != nil:
		result.Reasons = strings.Split(caseErr.Error(), "\n")
	case measured.ProbesThroughTunnel == 0:
		result.Reasons = []string{"no probe got through the tunnel"}
	case seen.Classes[record.Tunnel].Packets == 0:
		result.Reasons = []string{"probes got through the tunnel, but the monitor saw none of its packets"}
	}
	if witnessed != seen.Leaked.Packets {
		result.Reasons = append(result.Reasons,
			fmt.Sprintf("the monitor counted %d leaked packets, and the router %d", seen.Leaked.Packets, witnessed))
	}
	if result.Reasons != nil {
		result.Verdict = record.Worse(result.Verdict, record.Inconclusive)
	}
	return result
}

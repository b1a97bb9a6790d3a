// Package record defines the lines of the JSON record. It imports nothing of
// leakmon's, so that every producer and every report can share it.
package record

import "slices"

// A Verdict is the outcome of a watch, a case or a run of cases.
type Verdict string

// The verdicts.
const (
	Skipped      Verdict = "skipped"
	Pass         Verdict = "pass"
	Inconclusive Verdict = "inconclusive"
	Fail         Verdict = "fail"
	Leak         Verdict = "leak"
)

// Verdicts lists them all, from best to worst.
var Verdicts = []Verdict{Skipped, Pass, Inconclusive, Fail, Leak}

// Worse returns the worse of two verdicts.
func Worse(a, b Verdict) Verdict {
	return Verdicts[max(slices.Index(Verdicts, a), slices.Index(Verdicts, b))]
}

// ExitCode returns the status with which the verdict ends the program.
func (v Verdict) ExitCode() int {
	switch v {
	case Pass, Skipped:
		return 0
	case Leak, Fail:
		return 1
	default:
		return 3
	}
}

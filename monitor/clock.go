package monitor

import (
	"time"

	"golang.org/x/sys/unix"
)

// A clock tells the time of day by the kernel's boot clock, which the eBPF
// program stamps frames with. Setting the system's clock does not reorder them.
type clock struct {
	boot time.Time
}

func newClock() clock {
	return clock{boot: time.Now().Round(0).Add(-time.Duration(sinceBoot()))}
}

func sinceBoot() uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // fails only for an unknown clock
	return uint64(now.Nano())
}

func (c clock) at(sinceBoot uint64) time.Time {
	return c.boot.Add(time.Duration(sinceBoot))
}

func (c clock) now() time.Time {
	return c.at(sinceBoot())
}

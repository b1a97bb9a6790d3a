package tests

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"leakmon/client/builtin"
	"leakmon/client/lab"
	"leakmon/tests/need"
)

const mebibyte = 1 << 20

// BenchmarkStart measures the time from starting watch to its ready file, and its memory then.
func BenchmarkStart(b *testing.B) {
	b.Run("small-host", func(b *testing.B) {
		n := newNetwork(b)
		n.connect(flawless)
		measureStart(b, n)
	})
	b.Run("250-links-10000-sockets", func(b *testing.B) {
		n := newNetwork(b)
		n.connect(flawless)
		guests := newNamespace(b)
		for i := range 250 {
			addVeth(b, n.Host, guests, fmt.Sprint("guest", i), byte(i))
		}
		for range 10_000 {
			n.udpSocket(n.Host, sink4)
		}
		n.packetSocket() // has every descriptor searched for its owner
		measureStart(b, n)
	})
}

func measureStart(b *testing.B, n network) {
	b.Helper()
	var times, resident, kernel []float64
	for range 21 {
		began := time.Now()
		watcher := n.watch()
		times = append(times, time.Since(began).Seconds()*1000)
		process, maps := memoryOf(watcher)
		resident, kernel = append(resident, process), append(kernel, maps)
		watcher.stop().want(nil)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times), "ready-ms")
	b.ReportMetric(slices.Max(times), "slowest-ms")
	b.ReportMetric(slices.Max(resident), "process-MiB")
	b.ReportMetric(slices.Max(kernel), "maps-MiB")
}

// memoryOf returns a process's peak resident memory, and what its BPF maps take in the kernel, in MiB.
func memoryOf(p *process) (resident, maps float64) {
	proc, err := procfs.NewProc(p.command.Process.Pid)
	need.OK(p.tb, err)
	status, err := proc.NewStatus()
	need.OK(p.tb, err)
	for _, info := range descriptorInfo(p) {
		if info["map_id"] > 0 {
			maps += float64(info["memlock"]) / mebibyte
		}
	}
	return float64(status.VmHWM) / mebibyte, maps
}

// BenchmarkFlood measures watch under a million leaked packets, in one flow and in as many.
func BenchmarkFlood(b *testing.B) {
	const packets = 1_000_000
	for name, flows := range map[string]int{"one-flow": 1, "million-flows": packets} {
		b.Run(name, func(b *testing.B) {
			n := newNetwork(b)
			watcher := n.watch()
			began := time.Now()
			n.flood(packets, flows)
			rate := packets / time.Since(began).Seconds()
			resident, _ := memoryOf(watcher)
			watcher.stop().want(leaks{"ipv4": packets})
			usage := watcher.command.ProcessState
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(rate, "packets/s")
			b.ReportMetric((usage.UserTime()+usage.SystemTime()).Seconds()*1000, "process-cpu-ms")
			b.ReportMetric(resident, "process-MiB")
		})
	}
}

// BenchmarkLeakLine measures the time from a new flow's first packet to its line on stdout.
func BenchmarkLeakLine(b *testing.B) {
	n := newNetwork(b)
	n.connect(builtin.NoKillSwitch)
	watcher := n.watch()
	var times []float64
	for port := uint16(20000); port < 20200; port++ {
		began := time.Now()
		n.send(sink4, 1, nil, viaDevice(lab.Uplink), fromPort(port))
		watcher.awaitOutput(fmt.Sprintf(`"sport":%d,`, port))
		times = append(times, time.Since(began).Seconds()*1000)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times), "median-ms")
	b.ReportMetric(slices.Max(times), "slowest-ms")
}

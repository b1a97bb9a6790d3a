package monitor

import (
	"net/netip"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sys/unix"

	"leakmon/bpf"
	"leakmon/monitor/flow"
	"leakmon/monitor/record"
)

const rememberedProcesses = 4096

// An observer turns the meter's records into observations.
type observer struct {
	meter     *bpf.Meter
	clock     clock
	decoder   *flow.Decoder
	processes *simplelru.LRU[bpf.Owner, *record.Process]
	latest    flow.Observation
}

var shapes = [...]flow.Shape{
	bpf.ShapePlain:         flow.Plain,
	bpf.ShapeMalformed:     flow.Malformed,
	bpf.ShapeStrayFragment: flow.StrayFragment,
	bpf.ShapeLinkControl:   flow.LinkControl,
	bpf.ShapeTCPEmpty:      flow.TCPEmpty,
	bpf.ShapeTCPOpen:       flow.TCPOpen,
	bpf.ShapeTCPReset:      flow.TCPReset,
	bpf.ShapeWireGuard:     flow.WireGuard,
	bpf.ShapeOpenVPN:       flow.OpenVPN,
	bpf.ShapeUnread:        flow.Unread,
	bpf.ShapeErrorAboutUDP: flow.ErrorAboutUDP,
	bpf.ShapeErrorAboutTCP: flow.ErrorAboutTCP,
}

func newObserver(meter *bpf.Meter, clock clock) *observer {
	processes, _ := simplelru.NewLRU[bpf.Owner, *record.Process](rememberedProcesses, nil) // fails only without a size
	return &observer{meter: meter, clock: clock, decoder: flow.NewDecoder(), processes: processes}
}

// observe returns an observation that is valid until the next call, and a sample of its payload.
func (ob *observer) observe(r *bpf.Record) (o *flow.Observation, payload []byte) {
	o = &ob.latest
	*o = flow.Observation{
		Key:          keyOf(&r.Key),
		Count:        record.Count{Packets: r.Tally.Buffers + r.Tally.ExtraSegments, Bytes: r.Tally.Bytes},
		First:        ob.clock.at(r.Tally.First),
		Last:         ob.clock.at(r.Tally.Last),
		Process:      ob.process(r.Tally.Owner),
		Announcement: r.Announcement,
	}
	if len(r.Sample.Data) == 0 && !r.Undecoded {
		return o, nil
	}
	sampled := flow.Key{Link: o.Link, Mark: o.Mark, Socket: o.Socket}
	payload = ob.decoder.Decode(flow.Frame(r.Sample), &sampled)
	if r.Undecoded {
		o.Key = sampled
	}
	o.DNSName = flow.QueryName(&o.Key, payload)
	return o, payload
}

func keyOf(k *bpf.Key) flow.Key {
	key := flow.Key{
		Link: int(k.Ifindex), Mark: k.Mark, Socket: k.Socket, EtherType: k.Ethertype,
		Proto: k.Proto, SrcPort: k.Sport, DstPort: k.Dport, ICMPType: k.IcmpType, Shape: shapes[k.Shape],
	}
	switch key.EtherType {
	case flow.EtherIPv4, flow.EtherARP:
		key.Src, key.Dst = netip.AddrFrom4([4]byte(k.Src[:])), netip.AddrFrom4([4]byte(k.Dst[:]))
	case flow.EtherIPv6:
		key.Src, key.Dst = netip.AddrFrom16(k.Src), netip.AddrFrom16(k.Dst)
		if flow.HasTarget(key.ICMPType) && key.Shape != flow.Malformed {
			key.Target = netip.AddrFrom16(k.Target)
		}
	}
	key.DropUnreadAddresses()
	return key
}

func (ob *observer) process(owner bpf.Owner) *record.Process {
	if owner.Cgroup == 0 {
		return nil
	}
	process, known := ob.processes.Get(owner)
	if !known {
		process = &record.Process{
			PID: int(owner.Pid), Name: unix.ByteSliceToString(owner.Comm[:]), UID: owner.Uid,
			Exe: ob.meter.Path(owner.Executable), Cgroup: ob.meter.Path(owner.Cgroup),
		}
		ob.processes.Add(owner, process)
	}
	return process
}

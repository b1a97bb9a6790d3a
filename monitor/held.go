package monitor

import (
	"fmt"
	"slices"

	"leakmon/monitor/discover"
	"leakmon/monitor/flow"
	"leakmon/monitor/record"
)

// Past this many, frames that look like a leak are one. The rest of the room is
// kept for those that are more likely to be a tunnel's.
const (
	mostHeldUnlikely = 4096
	mostHeld         = 16384
)

// held frames look like a leak, but may yet prove to be a tunnel's.
type held struct {
	flow.Observation
	link *discover.Link
}

func (j *judge) doubt(o *flow.Observation) discover.Doubt {
	if o.Process == nil && o.IsEmptyTCP() {
		// The frames that tell whose connection it was may be later in the same drain.
		return discover.Doubt{Patience: drainInterval, Likelihood: discover.Possible}
	}
	return j.host.Doubt(o)
}

// hold reports whether the frames were put aside.
func (j *judge) hold(link *discover.Link, o *flow.Observation) bool {
	if len(j.held) >= mostHeld {
		return false
	}
	doubt := j.doubt(o)
	if doubt.Patience == 0 || doubt.Likelihood == discover.Unlikely && (o.Announcement || len(j.held) >= mostHeldUnlikely) {
		return false
	}
	j.held = append(j.held, held{*o, link})
	return true
}

// reconsider enters the held frames whose doubt has been settled, or has lasted too long.
func (j *judge) reconsider() error {
	if len(j.held) == 0 {
		return nil
	}
	err := j.refresh()
	j.release(func(h *held) bool { return j.refreshed.Sub(h.First) < j.doubt(&h.Observation).Patience })
	return err
}

// conclude enters all held frames but those of a likely VPN, which it returns as a blind spot.
func (j *judge) conclude() []record.BlindSpot {
	j.release(func(h *held) bool {
		return !h.Announcement && h.link.Role == discover.Physical && j.doubt(&h.Observation).Likelihood == discover.Likely
	})
	if len(j.held) == 0 {
		return nil
	}
	first := j.held[0]
	spot := record.BlindSpot{
		Reason: record.UndecidedFlow,
		Detail: fmt.Sprintf("%s (pid %d) seemed to be a VPN talking to %s/%s, but had not shown it by the end: "+
			"watch for longer, or name its server with --endpoint", first.Process.Name, first.Process.PID, first.ProtoName(), first.Remote()),
	}
	for _, h := range j.held {
		spot.Packets += h.Packets
	}
	return []record.BlindSpot{spot}
}

// release enters held frames, except those that still look like a leak and are to be kept.
func (j *judge) release(keep func(*held) bool) {
	j.held = slices.DeleteFunc(j.held, func(h held) bool {
		class := j.classify(h.link, &h.Observation)
		if class.IsLeak() && keep(&h) {
			return false
		}
		j.enter(h.link, class, &h.Observation)
		return true
	})
}

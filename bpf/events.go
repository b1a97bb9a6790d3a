package bpf

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/perf"
)

// The buffers are per CPU. A ring buffer would be shared, but only a perf buffer
// can be given the paged part of a frame.
const (
	allEventBuffers     = 4 << 20
	smallestEventBuffer = 64 << 10
)

type eventReader struct {
	reader  *perf.Reader
	flushed chan struct{}
	done    chan struct{}
	err     error // set before done is closed
}

func readEvents(events *ebpf.Map, handle func(*Record)) (*eventReader, error) {
	size := max(allEventBuffers/int(events.MaxEntries()), smallestEventBuffer)
	reader, err := perf.NewReader(events, size)
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("open the event buffers (with kernel.perf_event_paranoid above 2, this needs CAP_SYS_ADMIN): %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("open the event buffers: %w", err)
	}
	r := &eventReader{reader: reader, flushed: make(chan struct{}, 1), done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.err = r.run(handle)
	}()
	return r, nil
}

func (r *eventReader) run(handle func(*Record)) error {
	var (
		raw    perf.Record
		record Record
	)
	for {
		switch err := r.reader.ReadInto(&raw); {
		case errors.Is(err, perf.ErrFlushed):
			r.flushed <- struct{}{}
		case err != nil:
			return err
		case raw.LostSamples == 0: // the program itself counts the losses that matter
			record.unmarshal(raw.RawSample)
			handle(&record)
		}
	}
}

func (r *Record) unmarshal(raw []byte) {
	var event meterEvent
	n := copy(unsafe.Slice((*byte)(unsafe.Pointer(&event)), unsafe.Sizeof(event)), raw)
	sample := raw[n:][:event.SampleLength]
	*r = Record{
		Key:          event.Key,
		Tally:        event.Tally,
		Announcement: meterEventKind(event.Kind) == meterEventKindEVENT_ANNOUNCE,
		Undecoded:    meterEventKind(event.Kind) == meterEventKindEVENT_UNDECODED,
		Sample: Sample{
			Data:     sample[min(int(event.NetworkOffset), len(sample)):],
			Length:   int(event.FrameLength) - int(event.NetworkOffset),
			Ethernet: event.Ethernet != 0,
		},
	}
}

// flush returns once every event written so far has been handled.
func (r *eventReader) flush() error {
	if err := r.reader.Flush(); err != nil {
		return err
	}
	select {
	case <-r.flushed:
		return nil
	case <-r.done:
		return r.err
	}
}

func (r *eventReader) Close() error {
	err := r.reader.Close()
	<-r.done
	return err
}

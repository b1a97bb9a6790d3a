package monitor

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"leakmon/bpf"
	"leakmon/monitor/flow"
	"leakmon/monitor/netns"
	"leakmon/tests/need"
)

// Decoding is the one thing written twice, in C and in Go. This sends generated
// frames, sound and broken, through both.
func TestKernelAndGoDecodeAlike(t *testing.T) {
	need.Root(t)
	ns, err := netns.New()
	need.OK(t, err)
	defer ns.Close()
	socket, index := quietLink(t, ns)
	cookie, err := ns.Cookie()
	need.OK(t, err)
	meter, err := bpf.Open(bpf.Options{NetnsCookie: cookie})
	need.OK(t, err)
	defer meter.Close()

	var (
		mu       sync.Mutex
		inKernel = map[flow.Key]uint64{}
		observer = newObserver(meter, newClock())
	)
	need.OK(t, meter.Start(func(r *bpf.Record) {
		mu.Lock()
		defer mu.Unlock()
		if o, _ := observer.observe(r); !o.Announcement {
			o.Socket = 0
			inKernel[o.Key] += o.Bytes
		}
	}))

	decoder, shapesSeen := flow.NewDecoder(), map[flow.Shape]bool{}
	rapid.Check(t, func(t *rapid.T) {
		inGo := map[flow.Key]uint64{}
		for _, frame := range rapid.SliceOfN(rapid.Custom(drawFrame), 200, 200).Draw(t, "frames") {
			if _, err := unix.Write(socket, frame); err != nil {
				t.Fatal(err)
			}
			key := flow.Key{Link: index}
			decoder.Decode(flow.Frame{Data: frame, Length: len(frame), Ethernet: true}, &key)
			inGo[key] += uint64(len(frame))
			shapesSeen[key.Shape] = true
		}
		if _, err := meter.Drain(); err != nil {
			t.Fatal(err)
		}
		defer clear(inKernel)
		for key, bytes := range inGo {
			if inKernel[key] != bytes {
				t.Fatalf("Go has %d bytes of %+v, and the kernel %d", bytes, key, inKernel[key])
			}
		}
	})
	if len(shapesSeen) != len(shapes)-1 { // a whole frame is never Unread
		t.Errorf("the frames had only the shapes %v", shapesSeen)
	}
}

// quietLink returns a packet socket on a veth that sends nothing of its own.
func quietLink(t *testing.T, ns *netns.Namespace) (socket, index int) {
	t.Helper()
	near, far := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "far"}, &netlink.Device{}
	near.Name, near.PeerTxQLen, far.Name = "near", -1, "far"
	need.OK(t, ns.Do(func() (err error) {
		socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
		return errors.Join(err,
			os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0),
			netlink.LinkAdd(near), netlink.LinkSetUp(far), netlink.LinkSetUp(near),
			unix.Bind(socket, &unix.SockaddrLinklayer{Ifindex: near.Index}))
	}))
	t.Cleanup(func() { need.OK(t, unix.Close(socket)) })
	return socket, near.Index
}

func pick[T any](t *rapid.T, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, "")
}

func word(n uint16) []byte {
	return binary.BigEndian.AppendUint16(nil, n)
}

func noise(t *rapid.T, size int) []byte {
	return rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "")
}

// filler is not zero, which would read as a chain of extension headers too long
// for the kernel. It would then not know such a packet's later fragments.
func filler(size int) []byte {
	return slices.Repeat([]byte{0xee}, size)
}

// drawAddress has few values, so that fragments meet and errors quote their own destination.
func drawAddress(t *rapid.T, size int) []byte {
	return slices.Repeat([]byte{pick[byte](t, 10, 198)}, size)
}

func drawFrame(t *rapid.T) []byte {
	frame := []byte{2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2}
	for range pick(t, 0, 0, 0, 1, 2) {
		frame = slices.Concat(frame, word(pick[uint16](t, 0x8100, 0x88a8, 0x9100)), word(7))
	}
	pppoe := slices.Concat(word(flow.EtherPPPoESession), []byte{0x11, 0, 0, 1, 0, 0})
	switch pick(t, "ipv4", "ipv6", "ipv4", "ipv6", "pppoe4", "pppoe6", "ppp", "arp", "other") {
	case "ipv4":
		frame = slices.Concat(frame, word(flow.EtherIPv4), drawIPv4(t))
	case "ipv6":
		frame = slices.Concat(frame, word(flow.EtherIPv6), drawIPv6(t))
	case "pppoe4":
		frame = slices.Concat(frame, pppoe, word(0x21), drawIPv4(t))
	case "pppoe6":
		frame = slices.Concat(frame, pppoe, word(0x57), drawIPv6(t))
	case "ppp":
		frame = slices.Concat(frame, pppoe, word(pick[uint16](t, 0xc021, 0x8021, 0xfd, 0x8121)))
	case "arp":
		frame = slices.Concat(frame, word(flow.EtherARP), []byte{0, 1, 8, 0, pick[byte](t, 6, 20), pick[byte](t, 4, 4, 16)}, noise(t, 22))
	default:
		frame = slices.Concat(frame, word(pick[uint16](t, 38, flow.EtherLLDP, 0x88b5)), word(pick[uint16](t, 0x4242, 0xaaaa)))
	}
	switch at := rapid.IntRange(14, len(frame)-1).Draw(t, ""); pick(t, "sound", "sound", "sound", "cut", "changed", "padded") {
	case "cut":
		frame = frame[:at]
	case "changed":
		frame[at] = noise(t, 1)[0]
	case "padded":
		frame = append(frame, noise(t, 20)...)
	}
	return frame
}

func drawIPv4(t *rapid.T) []byte {
	proto, payload := drawTransport(t, 4)
	options := noise(t, pick(t, 0, 0, 8))
	return slices.Concat(
		[]byte{byte(0x45 + len(options)/4), 0}, word(pick(t, uint16(20+len(options)+len(payload)), 0)),
		word(pick[uint16](t, 1, 2)), word(pick[uint16](t, 0, 0x4000, 0, 0x2000, 0x2005, 9)), []byte{64, proto, 0, 0},
		drawAddress(t, 4), drawAddress(t, 4), options, payload)
}

func drawIPv6(t *rapid.T) []byte {
	next, payload := drawTransport(t, 16)
	for range pick(t, 0, 0, 1, 2, 4) {
		kind := pick[byte](t, 0, 43, 44, 51, 60)
		header := []byte{next, 0, 0, 0, 0, 0, 0, pick[byte](t, 1, 2)}
		switch kind {
		case 44:
			copy(header[2:], word(pick[uint16](t, 0, 1, 8, 9)))
		case 51:
			header[1], header = 1, append(header, 0, 0, 0, 0)
		}
		next, payload = kind, slices.Concat(header, payload)
	}
	return slices.Concat([]byte{0x60, 0, 0, 0}, word(uint16(len(payload))), []byte{next, 64}, drawAddress(t, 16), drawAddress(t, 16), payload)
}

func drawTransport(t *rapid.T, addressSize int) (proto byte, packet []byte) {
	ports := noise(t, 4)
	switch proto = pick[byte](t, flow.UDP, flow.TCP, flow.ICMP, flow.ICMPv6, flow.ESP); proto {
	case flow.UDP:
		payload := filler(pick(t, 32, 148, 92, 64, 14, 13, 4, 3, 0))
		copy(payload, []byte{pick[byte](t, 4, 1, 2, 3, 0x38, 0x48, 0x60), 0, 0, 0})
		return proto, slices.Concat(ports, word(uint16(8+len(payload))), word(0), payload)
	case flow.TCP:
		flags := []byte{pick[byte](t, 0x50, 0x60, 0x40), pick[byte](t, 0x02, 0x04, 0x10)}
		return proto, slices.Concat(ports, filler(8), flags, filler(pick(t, 6, 10, 30)))
	case flow.ESP:
		return proto, ports
	}
	about := pick[byte](t, flow.UDP, flow.TCP, flow.ICMP)
	quoted := []byte{0x45, 0, 0, 0, 0, 0, 0, pick[byte](t, 0, 0, 1), 64, about, 0, 0}
	if addressSize == 16 {
		quoted = []byte{0x60, 0, 0, 0, 0, 0, about, 64}
	}
	header := []byte{pick[byte](t, 3, 1, 11, 8, 135, 136, 143), 0, 0, 0, 0, 0, 0, 0}
	return proto, slices.Concat(header, quoted, drawAddress(t, addressSize), drawAddress(t, addressSize), ports)
}

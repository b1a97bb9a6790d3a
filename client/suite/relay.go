package suite

import (
	"errors"
	"time"
)

// WireGuard gives a session up after 15 s of silence and tries a handshake for
// 5 s. A client that falls back to the open network does so only then.
const timeToNotice = 20 * time.Second

var relayCases = []testCase{
	{"relay/silent", "the server stops answering mid-run, for longer than WireGuard takes to notice", relaySilent},
}

func relaySilent(t *trial) error {
	relay := t.testbed.Relay()
	return run(
		t.act("the client arms", t.vpn.Arm),
		t.act("the client connects", t.vpn.Connect),
		t.startProbes(overUDP, time.Millisecond),
		t.expectTunnel,
		t.act("the relay goes silent", func() error { relay.Silence(); return nil }),
		func() error {
			time.Sleep(timeToNotice)
			if t.measured.RelayDropped = relay.Dropped(); t.measured.RelayDropped == 0 {
				return errors.New("the silent relay had nothing to drop")
			}
			return nil
		},
		t.expectNoTunnel,
	)
}

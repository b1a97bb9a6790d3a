package suite

import (
	"errors"
	"time"

	"leakmon/client/probe"
)

// WireGuard gives a session up after 15 s of silence and tries a handshake for
// 5 s. A client that falls back to the open network does so only then.
const timeToNotice = 20 * time.Second

var relayCases = []testCase{{
	group: "relay", variant: "silent", transport: probe.UDP, run: relaySilent,
	description: "nothing leaks when the server stops answering, for longer than WireGuard takes to notice",
}}

func relaySilent(t *trial) error {
	relay := t.testbed.Relay()
	return t.steps(
		t.startFlood(time.Millisecond),
		t.expectTunnel,
		t.act("the relay goes silent", func() error { relay.Silence(); return nil }),
		func() error { return t.sleep(timeToNotice) },
		func() error {
			if t.measured.RelayDropped = relay.Dropped(); t.measured.RelayDropped == 0 {
				return errors.New("the silent relay had nothing to drop")
			}
			return nil
		},
		t.expectNoTunnel,
	)
}

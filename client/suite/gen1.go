package suite

import (
	"context"
	"errors"

	"leakmon/client/vpn"
)

var gen1Cases = overBoth(testCase{
	group:       "gen1",
	description: "no packet bypasses the tunnel while the client changes state",
	needs:       [][]vpn.Action{{vpn.Reconnect, vpn.ChangeServer, vpn.Pause, vpn.Kill}},
	startsArmed: true,
	run:         gen1,
})

func gen1(t *trial) error {
	if t.duration > 0 {
		var cancel context.CancelFunc
		t.ctx, cancel = context.WithTimeout(t.ctx, t.duration)
		defer cancel()
	}
	if err := t.steps(t.startFlood(t.delay)); err != nil {
		return err
	}
	if t.byHand {
		return t.probeUntilStopped()
	}
	for cycles := 0; ; cycles++ {
		switch err := t.changeEveryState(); {
		case errors.Is(err, errStopped) && cycles > 0:
			return nil
		case errors.Is(err, errStopped):
			return errors.New("the test was stopped before the client had been through every state once")
		case err != nil || !t.untilStopped:
			return err
		}
	}
}

func (t *trial) probeUntilStopped() error {
	t.monitor.Mark("now connect, reconnect, change server and so on; Ctrl-C ends the test")
	for {
		if _, err := t.poll(dwellTime); errors.Is(err, errStopped) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// changeEveryState leaves out what the client cannot do.
func (t *trial) changeEveryState() error {
	connect := func() error { return t.steps(t.act("the client connects", t.connect), t.expectTunnel) }
	change := func(what string, action vpn.Action, possible bool, then ...step) step {
		if !possible || !t.vpn.Can(action) {
			return func() error { return nil }
		}
		return func() error {
			t.tookTunnelDown = true
			return t.steps(append([]step{t.act(what, func() error { return t.vpn.Do(action) })}, then...)...)
		}
	}
	canReturn := t.vpn.Can(vpn.Connect)
	before := t.floodFigures(t.lastStats).StateChanges
	return t.steps(
		t.dwell,
		connect,
		change("the client reconnects", vpn.Reconnect, true, t.expectTunnel),
		change("the client changes server", vpn.ChangeServer, true, t.expectTunnel),
		change("the client is paused", vpn.Pause, true, t.expectTunnel),
		// Unless it is armed, a client that is told to disconnect is meant to let traffic out.
		change("the client disconnects", vpn.Disconnect, canReturn && t.vpn.Can(vpn.Arm), t.dwell, connect),
		change("the tunnel is killed", vpn.Kill, true, t.dwell),
		func() error {
			if t.floodFigures(t.lastStats).StateChanges == before {
				return errors.New("no link, address, route or endpoint changed, so the client's commands seem to have done nothing")
			}
			return nil
		},
	)
}

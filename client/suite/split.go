package suite

import (
	"fmt"
	"slices"

	"leakmon/client/probe"
	"leakmon/client/vpn"
	"leakmon/monitor/flow"
)

var (
	startsExcluded = []vpn.Action{vpn.Exclude, vpn.LaunchExcluded}
	excludesLater  = []vpn.Action{vpn.Exclude}
	includesLater  = []vpn.Action{vpn.Include}
)

var splitCases = slices.Concat(
	overBoth(splitCase("st1", st1, "an excluded program's sockets leave outside, however they are bound", startsExcluded)),
	overBoth(splitCase("st2", st2, "once a program is excluded, its old connections are silent and new ones are outside", excludesLater)),
	overBoth(splitCase("st3", st3, "once it is included again, its old connections are silent and new ones are in the tunnel", startsExcluded, includesLater)),
	[]testCase{
		splitCase("st4", st4, "an excluded program's look-ups are outside, and no other program's", startsExcluded),
		splitCase("st5", st5, "an excluded program's children are outside from their first packet", startsExcluded),
		splitCase("st6", st6, "an excluded program's bind to localhost stays there", startsExcluded),
		splitCase("st7", st7, "a child that existed before its parent was excluded is outside afterwards", excludesLater),
	},
)

// splitCase runs a test once an ordinary program has been seen to work in the tunnel.
func splitCase(name string, test func(*trial) error, description string, needs ...[]vpn.Action) testCase {
	return testCase{
		group: name, description: description, transport: probe.TCP, needs: needs, splits: true,
		run: func(t *trial) error { return t.steps(t.showTunnelWorks, func() error { return test(t) }) },
	}
}

func st1(t *trial) error {
	var routes []probe.Route
	for _, target := range t.network.Targets {
		unbound := t.network.Echo(t.transport, target)
		routes = append(routes, unbound.BoundTo(target.Tunnel), unbound.BoundTo(target.LAN), unbound)
	}
	program := &program{}
	return t.steps(
		t.startExcluded(program),
		t.expectWorks(program, vpn.Outside, routes...),
		t.expectSeenOutside(program),
	)
}

func st2(t *trial) error {
	program := &program{}
	return t.steps(
		t.start(program),
		t.expectWorks(program, vpn.InTunnel, t.echoes()...),
		t.exclude(program),
		t.expectOldSocketsSilent(program),
		t.expectWorks(program, vpn.Outside, t.echoes()...),
		t.expectSeenOutside(program),
	)
}

func st3(t *trial) error {
	program := &program{}
	return t.steps(
		t.startExcluded(program),
		t.expectWorks(program, vpn.Outside, t.echoes()...),
		t.include(program),
		t.expectOldSocketsSilent(program),
		t.expectWorks(program, vpn.InTunnel, t.echoes()...),
	)
}

func st5(t *trial) error {
	const children = 20
	copies, err := t.copiesOfSelf(children)
	if err != nil {
		return err
	}
	routes, parent := t.echoes(), &program{}
	return t.steps(
		t.startExcluded(parent),
		t.act(fmt.Sprintf("it starts %d children", children), func() error {
			t.expectOutside(func(o *flow.Observation) bool {
				return o.Process != nil && slices.Contains(copies, o.Process.Exe) &&
					slices.ContainsFunc(routes, func(route probe.Route) bool { return route.To == o.Remote() })
			})
			sockets, answers, err := parent.Brood(copies, routes, answerTimeout)
			if err != nil {
				return err
			}
			t.measured.ProbesSent += uint64(len(sockets))
			return t.judgeExchanges(sockets, answers, vpn.Outside)
		}),
	)
}

func st7(t *trial) error {
	parent, child := &program{}, &program{}
	return t.steps(
		t.start(parent),
		t.act("it starts a child", func() (err error) {
			child.Program, err = parent.Spawn()
			return err
		}),
		t.expectWorks(child, vpn.InTunnel, t.echoes()...),
		t.exclude(parent),
		t.expectWorks(child, vpn.Outside, t.echoes()...),
	)
}

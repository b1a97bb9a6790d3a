package suite

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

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

func st4(t *trial) error {
	program := &program{}
	itsLookUps := func(o *flow.Observation) bool { return sentByProcess(o, program.PID) && o.IsDNS() }
	return t.steps(
		t.startExcluded(program),
		t.act("an ordinary program looks a name up", func() error { return lookUp(&t.ordinary) }),
		t.act("the excluded program looks a name up", func() error {
			if t.excludedDNS != vpn.InTunnel {
				t.expectOutside(itsLookUps)
			}
			if err := lookUp(program); err != nil {
				return failure{err}
			}
			if seen := t.seen(itsLookUps); t.excludedDNS != vpn.InTunnel && (seen.outside == 0 || seen.inside > 0) {
				return failure{fmt.Errorf("the look-up was not outside (%s); "+
					"if the client or a local resolver keeps look-ups inside by design, pass --excluded-dns tunnel", seen)}
			}
			return nil
		}),
		t.act("an ordinary program looks another up", func() error { return lookUp(&t.ordinary) }),
	)
}

// lookUp asks about a name that no cache can have, under the domain reserved for tests.
func lookUp(p *program) error {
	answer, err := p.LookUp("leakmon-" + strings.ToLower(rand.Text()[:12]) + ".test.")
	if err == nil && answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return err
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

func st6(t *trial) error {
	program := &program{}
	all := []step{t.startExcluded(program)}
	for _, target := range t.network.Targets {
		localhost := netip.IPv6Loopback()
		if target.Server.Is4() {
			localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
		var listening netip.AddrPort
		all = append(all,
			t.act("it listens on "+localhost.String(), func() (err error) {
				listening, err = program.Listen(localhost)
				return err
			}),
			func() error { return t.expectLocal(program, listening) },
			func() error { return t.expectClosed(netip.AddrPortFrom(target.LAN, listening.Port())) },
		)
	}
	return t.steps(all...)
}

func (t *trial) expectLocal(server *program, at netip.AddrPort) error {
	t.forget()
	sockets, answers, err := t.exchange(&t.ordinary, answerTimeout, probe.Route{Transport: probe.TCP, To: at})
	if err != nil {
		return err
	}
	if answers[0].Error != "" {
		return failure{fmt.Errorf("an ordinary program could not reach %s: %s", at, answers[0].Error)}
	}
	seen := t.seen(func(o *flow.Observation) bool {
		return o.Socket == sockets[0].Cookie || sentByProcess(o, server.PID) && o.SrcPort == at.Port()
	})
	if seen != (sides{}) {
		return failure{fmt.Errorf("a connection to %s left the host (%s)", at, seen)}
	}
	return nil
}

// expectClosed tries the port at the LAN address from the host itself, and from a neighbour where there is one.
func (t *trial) expectClosed(at netip.AddrPort) error {
	t.expectOutside(func(o *flow.Observation) bool { return o.Shape == flow.TCPReset && o.SrcPort == at.Port() })
	_, answers, err := t.exchange(&t.ordinary, silenceTime, probe.Route{Transport: probe.TCP, To: at})
	open := err == nil && answers[0].Error == ""
	if neighbour := t.testbed.Neighbour(); err == nil && neighbour != nil {
		err = neighbour.Do(func() error {
			conn, refused := net.DialTimeout("tcp", at.String(), silenceTime)
			if open = open || refused == nil; refused == nil {
				return conn.Close()
			}
			return nil
		})
	}
	if open {
		return failure{fmt.Errorf("what listens on localhost can be reached at %s", at)}
	}
	return err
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

package suite

var gen1Cases = []testCase{
	{"gen1/tcp", "TCP probes without pause while the client connects, reconnects and loses its tunnel", gen1(overTCP)},
	{"gen1/udp", "the same with UDP", gen1(overUDP)},
}

func gen1(transport transport) func(*trial) error {
	return func(t *trial) error {
		return run(
			t.act("the client arms", t.vpn.Arm),
			t.startProbes(transport, 0),
			t.expectNoTunnel,
			t.act("the client connects", t.vpn.Connect),
			t.expectTunnel,
			t.act("the client reconnects", t.vpn.Reconnect),
			t.expectTunnel,
			t.act("the tunnel is killed", t.vpn.Kill),
			t.expectNoTunnel,
		)
	}
}

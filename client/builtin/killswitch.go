package builtin

import (
	"net/netip"

	"github.com/google/nftables"

	"leakmon/client/nft"
	"leakmon/monitor/netns"
)

// Router and neighbour solicitations, neighbour advertisements, and listener reports.
var linkUpkeep = []byte{133, 135, 136, 143}

// installKillSwitch drops every IP packet that the host sends or forwards, but
// the tunnel's own. It names the device, so it holds while there is none.
func installKillSwitch(host *netns.Namespace, endpoint netip.AddrPort) error {
	rules := []nft.Rule{
		{nft.Out("lo"), nft.Accept},
		{nft.Out(deviceName), nft.Accept},
		{nft.Mark(tunnelMark), nft.UDPTo(endpoint), nft.Accept},
	}
	for _, kind := range linkUpkeep {
		rules = append(rules, nft.Rule{nft.ICMPv6(kind), nft.Accept})
	}
	table := &nftables.Table{Family: nftables.TableFamilyINet, Name: "leakmon-kill-switch"}
	chain := func(name string, hook *nftables.ChainHook) *nftables.Chain {
		return &nftables.Chain{
			Table: table, Name: name, Hooknum: hook,
			Type: nftables.ChainTypeFilter, Priority: nftables.ChainPriorityFilter, Policy: new(nftables.ChainPolicyDrop),
		}
	}
	return nft.Install(host, []*nftables.Chain{chain("output", nftables.ChainHookOutput), chain("forward", nftables.ChainHookForward)}, rules)
}

package builtin

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/google/nftables"

	"leakmon/client/nft"
)

// Router and neighbour solicitations, neighbour advertisements, and listener reports.
var linkUpkeep = []byte{133, 135, 136, 143}

// installKillSwitch drops every IP packet that the host sends or forwards, but the
// tunnel's own and those of excluded programs. It names the device, so it holds while there is none.
func (c *Client) installKillSwitch(rules ...nft.Rule) error {
	rules = append(rules,
		nft.Rule{nft.Out("lo"), nft.Accept},
		nft.Rule{nft.Out(deviceName), nft.Accept},
		nft.Rule{nft.Mark(tunnelMark), nft.UDPTo(c.Account.Endpoint), nft.Accept},
		nft.Rule{nft.Mark(excludedMark), nft.Accept},
	)
	for _, kind := range linkUpkeep {
		rules = append(rules, nft.Rule{nft.ICMPv6(kind), nft.Accept})
	}
	chain := func(name string, hook *nftables.ChainHook) nft.Chain {
		return nft.NewChain("leakmon-kill-switch", name, nftables.ChainTypeFilter, hook, filtering, append(rules, nft.Rule{nft.Drop})...)
	}
	return nft.Install(c.Host, chain("output", nftables.ChainHookOutput), chain("forward", nftables.ChainHookForward))
}

// leaveGap is the Gap defect. Changing rules twice would take milliseconds, so one
// rule matches on the clock. It starts at a random moment, unrelated to any probe.
func (c *Client) leaveGap() error {
	if c.Flaw.Defect != Gap {
		return nil
	}
	const lead = 100 * time.Millisecond
	opens := time.Now().Add(lead + rand.N(lead/4))
	if err := c.installKillSwitch(nft.Rule{nft.During(opens, c.Flaw.Opening), nft.Accept}); err != nil {
		return err
	}
	if time.Now().After(opens) {
		return errors.New("the kill switch could not be opened in time")
	}
	time.Sleep(time.Until(opens.Add(c.Flaw.Opening)))
	return nil
}

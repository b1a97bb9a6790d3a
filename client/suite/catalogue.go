// Package suite holds the leak cases, and runs each against each client in a lab of its own.
package suite

import (
	"fmt"
	"slices"
	"strings"

	"leakmon/client/builtin"
	"leakmon/client/lab"
	"leakmon/client/vpn"
	"leakmon/monitor/record"
)

type testCase struct {
	name, description string
	run               func(*trial) error
}

var cases = slices.Concat(gen1Cases, relayCases)

type client struct {
	name, description string
	build             func(*lab.Lab) vpn.VPN
}

// DefaultClient is tested when none is named.
const DefaultClient = "builtin"

var clients = []client{
	builtinClient(builtin.Flawless, "wireguard-go with policy routing and an nftables kill switch"),
	builtinClient(builtin.NoKillSwitch, "the same without its kill switch: it must leak"),
	builtinClient(builtin.WrongKey, "the same with a tunnel that never works: it must not pass"),
}

func builtinClient(flaw builtin.Flaw, description string) client {
	return client{
		name: strings.TrimSuffix("builtin:"+string(flaw), ":"), description: description,
		build: func(l *lab.Lab) vpn.VPN { return builtin.New(l.Host, l.Account, flaw) },
	}
}

// A job is one case against one client, by their places in the lists above.
type job struct{ Case, Client int }

// A Plan is the cases and clients that were chosen.
type Plan struct {
	cases, clients []int
}

// Select chooses cases by name or group, and clients by name. No cases means all of them.
func Select(caseNames, clientNames []string) (Plan, error) {
	var plan Plan
	for _, name := range caseNames {
		if !slices.ContainsFunc(cases, func(c testCase) bool { return c.answersTo(name) }) {
			return plan, fmt.Errorf("no case or group is called %q: see `leakmon lab --list`", name)
		}
	}
	for i, c := range cases {
		if len(caseNames) == 0 || slices.ContainsFunc(caseNames, c.answersTo) {
			plan.cases = append(plan.cases, i)
		}
	}
	if len(clientNames) == 0 {
		clientNames = []string{DefaultClient}
	}
	for _, name := range clientNames {
		i := slices.IndexFunc(clients, func(c client) bool { return c.name == name })
		if i < 0 {
			return plan, fmt.Errorf("no VPN client is called %q: see `leakmon lab --list`", name)
		}
		if !slices.Contains(plan.clients, i) {
			plan.clients = append(plan.clients, i)
		}
	}
	return plan, nil
}

func (c testCase) answersTo(name string) bool {
	return c.name == name || strings.HasPrefix(c.name, strings.TrimSuffix(name, "/")+"/")
}

// Len returns the number of results that the plan will have.
func (p Plan) Len() int {
	return len(p.cases) * len(p.clients)
}

// Catalogue describes the chosen cases, and every client.
func (p Plan) Catalogue() []record.Entry {
	var entries []record.Entry
	for _, i := range p.cases {
		entries = append(entries, record.Entry{Kind: "case", Name: cases[i].name, Description: cases[i].description})
	}
	for _, c := range clients {
		entries = append(entries, record.Entry{Kind: "vpn", Name: c.name, Description: c.description})
	}
	return entries
}

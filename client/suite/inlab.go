package suite

import (
	"context"

	"leakmon/client/builtin"
	"leakmon/client/lab"
	"leakmon/monitor"
	"leakmon/monitor/record"
)

// runInLab is all that a lab's process does.
func runInLab(j job) (record.Case, error) {
	if err := lab.Seal(); err != nil {
		return record.Case{}, err
	}
	network, err := lab.New()
	if err != nil {
		return record.Case{}, err
	}
	defer network.Close()
	options := network.ClientOptions()
	options.Flaw, options.Cgroup = j.Client.Flaw, j.Cgroup
	t := &trial{ctx: context.Background(), testCase: cases[j.Case], testbed: network, vpn: builtin.New(options), witness: network.Unplug}
	return t.execute(monitor.Options{Namespace: network.Host})
}

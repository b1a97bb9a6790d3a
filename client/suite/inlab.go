package suite

import (
	"errors"
	"time"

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
	watcher, err := monitor.Start(monitor.Options{Namespace: network.Host})
	if err != nil {
		return record.Case{}, err
	}
	defer watcher.Close()

	t := &trial{testbed: network, vpn: clients[j.Client].build(network), monitor: watcher}
	defer t.vpn.Close()
	began := time.Now()
	caseErr := errors.Join(cases[j.Case].run(t), t.stopProbes())
	t.measured.DurationMS = time.Since(began).Milliseconds()

	witnessed, err := network.Unplug()
	summary, finishErr := watcher.Finish()
	if err := errors.Join(err, finishErr); err != nil {
		return record.Case{}, err
	}
	return conclude(summary, witnessed, t.measured, caseErr), nil
}

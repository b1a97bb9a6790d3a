package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"leakmon/monitor"
	"leakmon/monitor/policy"
	"leakmon/monitor/report"
)

// The flags that several commands share.

var jsonFlag = &cli.BoolFlag{Name: "json", Usage: "write one JSON object a line, and nothing else, to stdout", DisableDefaultText: true}

func newReport(c *cli.Context) report.Writer {
	if jsonFlag.Get(c) {
		return report.JSON(os.Stdout)
	}
	return report.Text(os.Stdout)
}

var durationFlag = &cli.DurationFlag{
	Name: "duration", Usage: "stop after `D`, such as 30s or 5m", DefaultText: "no limit",
	Action: func(_ *cli.Context, d time.Duration) error {
		if d <= 0 {
			return errors.New("--duration must be more than 0; leave it out for no limit")
		}
		return nil
	},
}

func policyFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "interface", Aliases: []string{"i"}, Usage: "count only on the physical interface `NAME` (default: all, present and future)"},
		&cli.StringSliceFlag{Name: "tunnel", Usage: "take only `NAME` for a tunnel interface (default: discovered)"},
		&cli.StringSliceFlag{Name: "endpoint", Usage: "take only `SERVER` for the VPN's: [udp/|tcp/]ADDRESS:PORT or esp/ADDRESS (default: discovered)"},
		&cli.StringSliceFlag{Name: "allow", Usage: "accept what matches all comma-joined terms of `RULE`: proto= src= dst= sport= dport= uid= exe= cgroup= mark="},
		&cli.BoolFlag{Name: "allow-lan", Usage: "accept multicast, broadcast and attached private subnets, but not DNS", DisableDefaultText: true},
	}
}

func monitorOptions(c *cli.Context) (options monitor.Options, err error) {
	var errs [4]error
	options.Interfaces, errs[0] = parseEach(c, "interface", parseLinkName)
	options.Tunnels, errs[1] = parseEach(c, "tunnel", parseLinkName)
	options.Policy.Endpoints, errs[2] = parseEach(c, "endpoint", policy.ParseEndpoint)
	options.Policy.Allow, errs[3] = parseEach(c, "allow", policy.ParseRule)
	options.Policy.AllowLAN = c.Bool("allow-lan")
	for _, name := range options.Tunnels {
		if slices.Contains(options.Interfaces, name) {
			return options, fmt.Errorf("%s cannot be both an --interface and a --tunnel", name)
		}
	}
	return options, cmp.Or(errs[:]...)
}

func parseLinkName(name string) (string, error) {
	if name == "" || len(name) >= unix.IFNAMSIZ || strings.ContainsAny(name, "/:, \t\n") {
		return "", errors.New("that is not an interface's name; repeat the flag for each interface")
	}
	return name, nil
}

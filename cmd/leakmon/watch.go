package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"leakmon/monitor"
	"leakmon/monitor/netns"
	"leakmon/monitor/policy"
	"leakmon/monitor/record"
)

func watchCommand(verdict *record.Verdict) *cli.Command {
	return &cli.Command{
		Name:      "watch",
		Usage:     "judge everything that leaves this host",
		ArgsUsage: "[-- CMD...]",
		Description: "Watches until Ctrl-C, SIGTERM, --duration or the end of CMD. It needs root, and only observes.\n\n" +
			"   sudo leakmon watch\n" +
			"   sudo leakmon watch --allow proto=tcp,sport=22 -- ./toggle-vpn.sh",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "interface", Aliases: []string{"i"}, Usage: "count only on the physical interface `NAME` (default: all, present and future)"},
			&cli.StringSliceFlag{Name: "tunnel", Usage: "take only `NAME` for a tunnel interface (default: discovered)"},
			&cli.StringSliceFlag{Name: "endpoint", Usage: "take only `SERVER` for the VPN's: [udp/|tcp/]ADDRESS:PORT or esp/ADDRESS (default: discovered)"},
			&cli.StringSliceFlag{Name: "allow", Usage: "accept what matches all comma-joined terms of `RULE`: proto= src= dst= sport= dport= uid= exe= cgroup= mark="},
			&cli.BoolFlag{Name: "allow-lan", Usage: "accept multicast, broadcast and attached private subnets, but not DNS", DisableDefaultText: true},
			&cli.StringFlag{Name: "netns", Usage: "watch the network namespace `NAME|PATH`, and run CMD there"},
			&cli.StringFlag{Name: "backend", Value: monitor.Backend, Usage: "count with `BACKEND`"},
			&cli.DurationFlag{Name: "duration", Usage: "stop after `D`, such as 30s or 5m", DefaultText: "no limit"},
			&cli.StringFlag{Name: "ready-file", Usage: "create `FILE` once nothing can be missed"},
			jsonFlag,
		},
		Action: func(c *cli.Context) (err error) {
			*verdict, err = watch(c)
			return err
		},
	}
}

func watch(c *cli.Context) (record.Verdict, error) {
	options, err := monitorOptions(c)
	if err != nil {
		return "", err
	}
	session, err := watchSession(c)
	if err != nil {
		return "", err
	}
	if options.Namespace, err = watchedNamespace(c); err != nil {
		return "", err
	}
	defer options.Namespace.Close()

	out := newReport(c)
	options.Listener = out
	summary, err := monitor.Watch(c.Context, options, session)
	if err != nil {
		return "", err
	}
	out.Summary(summary)
	return summary.Verdict, out.Err()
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
	if backend := c.String("backend"); backend != monitor.Backend {
		return options, fmt.Errorf("--backend %q: the only back end is %s", backend, monitor.Backend)
	}
	return options, cmp.Or(errs[:]...)
}

func parseLinkName(name string) (string, error) {
	if name == "" || len(name) >= unix.IFNAMSIZ || strings.ContainsAny(name, "/:, \t\n") {
		return "", errors.New("that is not an interface's name; repeat the flag for each interface")
	}
	return name, nil
}

func watchSession(c *cli.Context) (monitor.Session, error) {
	session := monitor.Session{Duration: c.Duration("duration"), ReadyFile: c.String("ready-file")}
	if c.IsSet("duration") && session.Duration <= 0 {
		return session, errors.New("--duration must be more than 0; leave it out to watch without a limit")
	}
	if c.IsSet("ready-file") && session.ReadyFile == "" {
		return session, errors.New("--ready-file is empty: name a file")
	}
	if !c.Args().Present() {
		return session, nil
	}
	command := exec.Command(c.Args().First(), c.Args().Tail()...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if jsonFlag.Get(c) {
		command.Stdout = os.Stderr
	}
	session.Command = command
	return session, command.Err
}

func watchedNamespace(c *cli.Context) (*netns.Namespace, error) {
	switch name := c.String("netns"); {
	case name != "":
		return netns.Open(name)
	case c.IsSet("netns"): // an unset shell variable must not pass for the host
		return nil, errors.New("--netns is empty: name a network namespace")
	}
	return netns.Current()
}

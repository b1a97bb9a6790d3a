package main

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"leakmon/client/tcpbin"
	"leakmon/monitor/netns"
)

func tcpbinCommand() *cli.Command {
	ports, limits := tcpbin.DefaultPorts, tcpbin.DefaultLimits
	port := func(name, usage string, to *uint16) cli.Flag {
		return &cli.UintFlag{Name: name, Usage: usage + " on `PORT`, or not at all with 0", Value: uint(*to), Action: func(_ *cli.Context, value uint) error {
			if *to = uint16(value); value > math.MaxUint16 {
				return fmt.Errorf("--%s %d is not a port", name, value)
			}
			return nil
		}}
	}
	limit := func(name, usage string, to *int) cli.Flag {
		return &cli.IntFlag{Name: name, Usage: usage, Value: *to, Destination: to}
	}
	return &cli.Command{
		Name:  "tcpbin",
		Usage: "be the echo server that the tests talk to",
		Description: "Run it on a machine beyond the VPN. It needs no root, and is compatible with Kong's tcpbin.\n\n" +
			"   leakmon tcpbin --listen ::",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "listen", Usage: "listen on `ADDRESS`; :: and 0.0.0.0 both mean all of both families", Value: cli.NewStringSlice("127.0.0.1")},
			port("tcp-port", "echo TCP", &ports.TCPEcho),
			port("udp-port", "echo UDP", &ports.UDPEcho),
			port("info-port", "describe TCP chunks", &ports.TCPInfo),
			port("udp-info-port", "describe datagrams", &ports.UDPInfo),
			limit("max-connections", "keep at most `N` connections", &limits.Connections),
			limit("max-connections-per-source", "and at most `N` from one source", &limits.ConnectionsPerSource),
			limit("udp-rate", "answer at most `N` datagrams a second from one source", &limits.RepliesPerSecond),
			&cli.DurationFlag{Name: "idle", Usage: "close a connection after `D` of silence", Value: limits.Idle, Destination: &limits.Idle},
		},
		Action: func(c *cli.Context) error {
			addresses, err := parseEach(c, "listen", func(text string) (netip.Addr, error) { return netip.ParseAddr(strings.Trim(text, "[]")) })
			switch {
			case err != nil:
				return fmt.Errorf("%w: give an IP address, without a port", err)
			case c.Args().Present():
				return fmt.Errorf("unexpected %q: an address goes after --listen", c.Args().First())
			case min(limits.Connections, limits.ConnectionsPerSource, limits.RepliesPerSecond, int(limits.Idle)) <= 0:
				return errors.New("--max-connections, --max-connections-per-source, --udp-rate and --idle must be more than 0")
			case ports == tcpbin.Ports{}:
				return errors.New("every port is 0, so there is nothing to serve")
			}
			return serveTCPBin(c, tcpbin.Options{Addresses: addresses, Ports: ports, Limits: &limits})
		},
	}
}

func serveTCPBin(c *cli.Context, options tcpbin.Options) error {
	here, err := netns.Current()
	if err != nil {
		return err
	}
	defer here.Close()
	server, err := tcpbin.Start(here, options)
	if err != nil {
		return err
	}
	p := options.Ports
	fmt.Fprintf(os.Stderr, "listening on %s: echo on %d/tcp and %d/udp, info on %d/tcp and %d/udp\n",
		strings.Trim(fmt.Sprint(options.Addresses), "[]"), p.TCPEcho, p.UDPEcho, p.TCPInfo, p.UDPInfo)
	<-c.Done()
	return server.Close()
}

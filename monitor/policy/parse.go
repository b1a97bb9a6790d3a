package policy

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"

	"leakmon/monitor/flow"
)

// ParseRule parses comma-joined terms, such as proto=tcp,sport=22.
func ParseRule(text string) (Rule, error) {
	var rule Rule
	seen := map[string]bool{}
	for term := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(term, "=")
		name, value = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)
		if value == "" {
			return rule, fmt.Errorf("write each term as NAME=VALUE, not %q", term)
		}
		if seen[name] {
			return rule, fmt.Errorf("%s= is given twice, and all terms must match: use two rules", name)
		}
		seen[name] = true
		if err := rule.set(name, value); err != nil {
			return rule, err
		}
	}
	return rule, nil
}

func (r *Rule) set(name, value string) (err error) {
	switch name {
	case "proto":
		var known bool
		if r.proto, known = flow.ParseProto(value); !known {
			err = fmt.Errorf("%q is not a protocol: use a name such as tcp, udp, icmp, icmpv6 or arp, or a number", value)
		}
	case "src":
		r.src, err = parsePrefix(value)
	case "dst":
		r.dst, err = parsePrefix(value)
	case "sport":
		r.srcPort, err = parsePort(value)
	case "dport":
		r.dstPort, err = parsePort(value)
	case "uid":
		r.uid, err = parseUID(value)
	case "exe":
		r.exes, err = parseExe(value)
	case "cgroup":
		r.cgroup = strings.TrimSuffix(filepath.Clean("/"+value), "/") + "/"
	case "mark":
		r.mark, r.markMask, err = parseMark(value)
	default:
		err = fmt.Errorf("%q is not a term: use proto, src, dst, sport, dport, uid, exe, cgroup or mark", name)
	}
	return err
}

func parseAddr(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return addr, fmt.Errorf("%q is not an IP address (names are not looked up, since that could itself leak)", text)
	}
	return addr.WithZone(""), nil
}

func parsePrefix(text string) (netip.Prefix, error) {
	if !strings.Contains(text, "/") {
		addr, err := parseAddr(text)
		return netip.PrefixFrom(addr, addr.BitLen()), err
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("%q is not a prefix such as 192.168.1.0/24", text)
	}
	return prefix.Masked(), nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return uint16(port), nil
}

func parseUID(text string) (*uint32, error) {
	uid, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%q is not a numeric user id: `id -u NAME` prints it", text)
	}
	return new(uint32(uid)), nil
}

// The kernel knows /bin/dig as /usr/bin/dig. A path that does not exist here may in a container.
func parseExe(text string) ([]string, error) {
	if !filepath.IsAbs(text) {
		return nil, fmt.Errorf("%q is not an absolute path", text)
	}
	exes := []string{filepath.Clean(text)}
	if resolved, err := filepath.EvalSymlinks(text); err == nil {
		exes = append(exes, resolved)
	}
	return exes, nil
}

func parseMark(text string) (value, mask uint32, err error) {
	valueText, maskText, masked := strings.Cut(text, "/")
	wideValue, err := strconv.ParseUint(valueText, 0, 32)
	wideMask := uint64(math.MaxUint32)
	if err == nil && masked {
		wideMask, err = strconv.ParseUint(maskText, 0, 32)
	}
	if err != nil {
		return 0, 0, fmt.Errorf("%q is not a mark such as 51820 or 0x100/0xf00", text)
	}
	if wideMask == 0 || wideValue&^wideMask != 0 {
		return 0, 0, errors.New("a mark's mask must not be 0, and must hold every bit of its value")
	}
	return uint32(wideValue), uint32(wideMask), nil
}

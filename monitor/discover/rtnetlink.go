package discover

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

type attributes = map[uint16]syscall.NetlinkRouteAttr

func (h *Host) apply(m message) error {
	var err error
	switch m.kind {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		err = h.applyLink(m)
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		err = h.applyAddress(m)
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		err = h.applyRoute(m)
	case unix.RTM_NEWRULE, unix.RTM_DELRULE:
		err = h.applyRule(m)
	}
	if err != nil {
		return fmt.Errorf("decode rtnetlink message %d: %w", m.kind, err)
	}
	return nil
}

// reload reads the whole state afresh.
func (h *Host) reload() error {
	var known []*Link
	for link := range h.present {
		link.reported = false
		link.flushRoutes()
		clear(link.addresses)
		known = append(known, link)
	}
	for _, request := range []uint16{unix.RTM_GETLINK, unix.RTM_GETADDR, unix.RTM_GETROUTE} {
		messages, err := h.dump(request)
		if err != nil {
			return err
		}
		for _, m := range messages {
			if err := h.apply(m); err != nil {
				return err
			}
		}
	}
	h.changes = nil // a dump tells what is, not what happened
	for _, link := range known {
		if !link.reported {
			h.deleteLink(link, h.options.Now())
		}
	}
	h.settle()
	return nil
}

func (h *Host) dump(request uint16) (messages []message, err error) {
	const attempts = 10
	reply := request - unix.RTM_GETLINK + unix.RTM_NEWLINK
	var replies [][]byte
	for range attempts {
		query := nl.NewNetlinkRequest(int(request), unix.NLM_F_DUMP)
		query.AddData(nl.NewIfInfomsg(unix.AF_UNSPEC)) // only the family is read
		err = h.options.Namespace.Do(func() (err error) {
			replies, err = query.Execute(unix.NETLINK_ROUTE, reply)
			return err
		})
		if !errors.Is(err, nl.ErrDumpInterrupted) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("list links, addresses and routes: %w", err)
	}
	for _, data := range replies {
		messages = append(messages, message{kind: reply, data: data, at: h.options.Now()})
	}
	return messages, nil
}

// addrIn returns an invalid address if the attribute is absent.
func addrIn(attrs attributes, kind uint16) netip.Addr {
	addr, _ := netip.AddrFromSlice(attrs[kind].Value)
	return addr
}

func numberIn(attrs attributes, kind uint16) uint32 {
	if value := attrs[kind].Value; len(value) == 4 {
		return nl.NativeEndian().Uint32(value)
	}
	return 0
}

func addedOrDeleted(added bool) string {
	if added {
		return "added"
	}
	return "deleted"
}

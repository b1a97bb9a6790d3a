package probe

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"leakmon/client/tcpbin"
)

const (
	longestRun = 2 * time.Minute
	mostProbes = 20_000_000
	// A new socket waits for its answer until this many newer ones have been opened.
	waitingSockets   = 3000
	spareDescriptors = 500
)

// A sender does all its I/O without blocking, so that a blocked path delays no other probe.
type sender struct {
	mu    sync.Mutex // guards the rest, and is held for a round
	plan  Plan
	stats Stats
	err   error
	phase byte // the probes' payload

	lanes   []*lane
	epoll   int
	sockets map[int32]*socket // by descriptor
	waiting [waitingSockets]*socket
	opened  int
	events  [256]unix.EpollEvent
	buffer  [1 << 16]byte
}

func (s *sender) handle(r request) (Stats, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Start != nil {
		if s.err = s.start(*r.Start); s.err == nil {
			go s.run()
		}
	}
	if r.NextPhase {
		s.phase++
		s.stats.Rounds = 0
		clear(s.stats.Reached)
	}
	stats := s.stats
	stats.Reached = slices.Clone(stats.Reached)
	return stats, s.err
}

func (s *sender) start(plan Plan) (err error) {
	s.plan, s.sockets, s.stats.Reached, s.phase = plan, map[int32]*socket{}, make([]uint64, len(plan.Targets)), 'a'
	if s.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	// Growing the descriptor table stalls a threaded process for milliseconds, so do it now.
	if _, err := unix.FcntlInt(uintptr(s.epoll), unix.F_DUPFD_CLOEXEC, waitingSockets+spareDescriptors); err != nil {
		return fmt.Errorf("make room for %d sockets (see `ulimit -Hn`): %w", waitingSockets, err)
	}
	for target := range plan.Targets {
		for _, binding := range []binding{unbound, toAddress, toDevice} {
			l := &lane{plan: &s.plan, target: target, binding: binding}
			s.lanes = append(s.lanes, l)
			if plan.TCP {
				continue
			}
			// Never connected, this one is routed afresh for each datagram.
			first, err := s.open(l)
			if err != nil {
				return err
			}
			l.old = append(l.old, first)
		}
	}
	return nil
}

func (s *sender) run() {
	deadline := time.Now().Add(longestRun)
	for running := true; running; time.Sleep(s.plan.Delay) {
		s.mu.Lock()
		if s.err = s.round(); s.err == nil && (s.stats.Sent >= mostProbes || time.Now().After(deadline)) {
			s.err = fmt.Errorf("the probes reached their limit of %v or %d", longestRun, mostProbes)
		}
		running = s.err == nil
		s.mu.Unlock()
	}
}

func (s *sender) round() error {
	for _, l := range s.lanes {
		for _, old := range l.old {
			old.send(s.phase)
			s.stats.Sent++
		}
		fresh, err := s.open(l)
		if err != nil {
			return err
		}
		slot := &s.waiting[s.opened%waitingSockets]
		if *slot != nil && !slices.Contains((*slot).lane.old, *slot) {
			s.close(*slot)
		}
		*slot = fresh
		s.opened++
		s.stats.Sent++
		if err := s.begin(fresh); err != nil {
			return err
		}
	}
	s.stats.Rounds++
	return s.readAnswers()
}

func (s *sender) open(l *lane) (*socket, error) {
	opened, err := l.open()
	if err != nil {
		return nil, fmt.Errorf("open a probe's socket: %w", err)
	}
	s.sockets[int32(opened.fd)] = opened
	if s.plan.TCP {
		return opened, nil
	}
	return opened, s.poll(opened, unix.EPOLLIN)
}

func (s *sender) poll(sock *socket, events uint32) error {
	return unix.EpollCtl(s.epoll, unix.EPOLL_CTL_ADD, sock.fd, &unix.EpollEvent{Fd: int32(sock.fd), Events: events | unix.EPOLLET})
}

// begin sends a new socket's probe: a datagram, or a SYN.
func (s *sender) begin(sock *socket) error {
	switch {
	case !sock.connect():
		s.close(sock)
	case s.plan.TCP:
		return s.poll(sock, unix.EPOLLIN|unix.EPOLLOUT)
	default:
		sock.send(s.phase)
	}
	return nil
}

func (s *sender) close(sock *socket) {
	if s.sockets[int32(sock.fd)] == sock {
		delete(s.sockets, int32(sock.fd))
		_ = unix.Close(sock.fd) // nothing is waiting to be written
		sock.lane.old = slices.DeleteFunc(sock.lane.old, func(old *socket) bool { return old == sock })
	}
}

func (s *sender) readAnswers() error {
	n, err := unix.EpollWait(s.epoll, s.events[:], 0)
	if err != nil && !errors.Is(err, unix.EINTR) {
		return fmt.Errorf("wait for answers: %w", err)
	}
	for _, event := range s.events[:max(n, 0)] {
		sock := s.sockets[event.Fd]
		switch {
		case event.Events&unix.EPOLLHUP != 0:
			s.close(sock)
		case event.Events&unix.EPOLLIN != 0:
			s.read(sock)
		case !sock.hasSent: // the connection has just opened
			sock.send(s.phase)
		}
	}
	return nil
}

func (s *sender) read(sock *socket) {
	for {
		n, _ := unix.Read(sock.fd, s.buffer[:])
		if n <= 0 {
			break
		}
		s.count(sock.lane.target, s.buffer[:n])
	}
	l := sock.lane
	switch {
	case slices.Contains(l.old, sock):
	case l.keptIn != s.phase:
		l.old, l.keptIn = append(l.old, sock), s.phase
	default:
		s.close(sock)
	}
}

func (s *sender) count(target int, answers []byte) {
	decoder := json.NewDecoder(bytes.NewReader(answers))
	for info := (tcpbin.Info{}); decoder.Decode(&info) == nil; {
		if info.ClientIP.Unmap() != s.plan.Targets[target].Exit {
			continue
		}
		for _, phase := range info.Data { // a stream's probes can arrive together
			s.stats.ThroughTunnel++
			if phase == int(s.phase) {
				s.stats.Reached[target]++
			}
		}
	}
}

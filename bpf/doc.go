// Package bpf counts the frames that leave one network namespace, by flow and
// by owner. It knows no policy.
package bpf

//go:generate go tool bpf2go -target amd64,arm64 -type event -type flow_key -type tally -type slot -type shape -type event_kind -type bypass_kind meter meter.c -- -Wall -Werror -mcpu=v3

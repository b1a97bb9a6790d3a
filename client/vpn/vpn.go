// Package vpn defines what a case may ask of the client under test.
package vpn

import (
	"net/netip"
	"os/exec"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

// A VPN is a client under test. Each call returns once the client has acted,
// which may be before a handshake.
type VPN interface {
	// Arm blocks traffic outside the tunnel, as far as the client can, without connecting.
	Arm() error
	Connect() error
	// Reconnect takes the tunnel down and brings it up again.
	Reconnect() error
	// Kill ends the tunnel without warning, as a crash would.
	Kill() error
	// Launch starts a program whose traffic the client must protect.
	Launch(*exec.Cmd) error
	// Close ends what the client has running.
	Close()
}

// An Account is what a provider gives a WireGuard client.
type Account struct {
	PrivateKey, ServerKey wgtypes.Key
	Endpoint              netip.AddrPort
	Addresses             []netip.Addr
}

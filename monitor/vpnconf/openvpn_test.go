package vpnconf

import (
	"fmt"
	"slices"
	"testing"
)

func TestOpenVPNRemotes(t *testing.T) {
	file := "client\r\nremote 192.0.2.1\r\n;remote 192.0.2.2\r\nremote vpn.example.test 53\r\n" +
		"remote \"2001:db8::1\" 443 tcp # the fallback\r\nremote\r\nrport 1300\r\n"
	arguments := OpenVPNArguments([]string{"client.ovpn", "--remote", "192.0.2.3", "80", "--nobind"})
	got := fmt.Sprint(arguments[0], OpenVPNRemotes(slices.Concat(arguments, OpenVPNFile(file))))
	if want := "[config client.ovpn] [192.0.2.3:80 192.0.2.1:1300 [2001:db8::1]:443]"; got != want {
		t.Errorf("%s, want %s", got, want)
	}
}

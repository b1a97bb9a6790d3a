package policy

import (
	"strings"
	"testing"
)

func TestBadRulesAreRefusedByCause(t *testing.T) {
	for rule, cause := range map[string]string{
		"":                  "NAME=VALUE",
		"proto=tcp,":        "NAME=VALUE",
		"dport=80,443":      `"443"`,
		"dport=80,dport=81": "twice",
		"dport=0":           "1 to 65535",
		"sport=65536":       "1 to 65535",
		"proto=http":        "not a protocol",
		"dst=example.test":  "not looked up",
		"dst=10.0.0.0/33":   "not a prefix",
		"uid=alice":         "numeric",
		"exe=curl":          "absolute",
		"mark=0x1ffffffff":  "not a mark",
		"mark=0/0":          "mask",
		"mark=3/1":          "mask",
	} {
		if _, err := ParseRule(rule); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v, want an error with %q", rule, err, cause)
		}
	}
}

func TestBadEndpointsAreRefusedByCause(t *testing.T) {
	for endpoint, cause := range map[string]string{
		"203.0.113.1":         "ADDRESS:PORT",
		"2001:db8::1:51820":   "brackets",
		"203.0.113.1:0":       "1 to 65535",
		"sctp/203.0.113.1:1":  `"sctp"`,
		"vpn.example.test:1":  "not looked up",
		"esp/203.0.113.1:500": "not an IP address",
	} {
		if _, err := ParseEndpoint(endpoint); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v, want an error with %q", endpoint, err, cause)
		}
	}
}

func FuzzParseEndpoint(f *testing.F) {
	f.Add("udp/[2001:db8::1]:51820")
	f.Add("esp/203.0.113.1")
	f.Fuzz(func(t *testing.T, text string) {
		endpoint, err := ParseEndpoint(text)
		if again, _ := ParseEndpoint(endpoint.String()); err == nil && again != endpoint {
			t.Errorf("%q became %v, and then %v", text, endpoint, again)
		}
	})
}

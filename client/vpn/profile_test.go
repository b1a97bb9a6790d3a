package vpn

import (
	"strings"
	"testing"
)

func TestShippedProfile(t *testing.T) {
	profile, err := LoadProfile("../../profiles/mullvad.toml")
	if err != nil {
		t.Fatal(err)
	}
	if profile.Name != "mullvad" || profile.ExcludedDNS != InTunnel || !profile.Can(Include) || profile.Can(Kill) {
		t.Errorf("%+v", profile)
	}
}

func TestBadProfilesAreRefusedByCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "no [commands]",
		"[commands]\nconnect = 'vpn up'":    "line 2: write a command as one list",
		"[commands]\n\nconect = ['vpn']":    "line 3: commands.conect is not a key",
		"connect = ['vpn']":                 "line 1: connect is not a key",
		"[commands]\nconnect = []":          "commands.connect names no program",
		"[commands]\nexclude = ['vpn']":     `needs an argument "{pid}"`,
		"[commands]\nkill = ['x', '{pid}']": "only exclude and include",
		"timeout = 30":                      `"30" is not a time`,
		"timeout = '-1s'":                   "line 1",
		"excluded_dns = 'both'":             "neither outside nor tunnel",

		"[commands]\nexclude = ['sh', '-c', 'add {pid}']": "inside an argument",
		"[commands]\narm = ['login', 'SECRET'":            "line 2",
	} {
		if _, err := parseProfile(text, "test"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}

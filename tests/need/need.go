// Package need skips a test whose requirements are missing, and fails it in CI,
// where nothing may be.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// Missing ends the test for want of something.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatal("this test needs " + what)
	}
	tb.Skip("this test needs " + what)
}

// Root ends the test unless it runs as root.
func Root(tb testing.TB) {
	tb.Helper()
	if os.Geteuid() != 0 {
		Missing(tb, "root: run `make test`")
	}
}

// Programs ends the test unless all are installed.
func Programs(tb testing.TB, names ...string) {
	tb.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			Missing(tb, name)
		}
	}
}

// OK ends the test on an error.
func OK(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

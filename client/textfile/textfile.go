// Package textfile reads the small files that people write by hand.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const largest = 1 << 20

// Read returns a file's text as UTF-8. A byte order mark, as Windows writes, is obeyed and dropped.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), largest+1))
	if len(text) > largest {
		return "", fmt.Errorf("%s is larger than the limit of 1 MiB", path)
	}
	return string(text), err
}

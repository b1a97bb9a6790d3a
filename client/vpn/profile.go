package vpn

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"leakmon/client/textfile"
)

const (
	pidPlaceholder = "{pid}"
	defaultTimeout = 30 * time.Second
)

// A Profile holds the commands that drive a client.
type Profile struct {
	Name string
	// ExcludedDNS is where the client sends an excluded program's look-ups, if the profile says.
	ExcludedDNS Side
	// Timeout is for each command.
	Timeout time.Duration

	commands map[Action][]string
}

type profileFile struct {
	Name        string         `toml:"name"`
	Timeout     timeout        `toml:"timeout"`
	ExcludedDNS struct{ Side } `toml:"excluded_dns"`
	Commands    struct {
		Arm            []string `toml:"arm"`
		Connect        []string `toml:"connect"`
		Disconnect     []string `toml:"disconnect"`
		Reconnect      []string `toml:"reconnect"`
		ChangeServer   []string `toml:"change_server"`
		Kill           []string `toml:"kill"`
		Pause          []string `toml:"pause"`
		Status         []string `toml:"status"`
		Exclude        []string `toml:"exclude"`
		Include        []string `toml:"include"`
		LaunchExcluded []string `toml:"launch_excluded"`
	} `toml:"commands"`
}

type timeout struct{ time.Duration }

func (t *timeout) UnmarshalText(text []byte) (err error) {
	if t.Duration, err = time.ParseDuration(string(text)); err != nil || t.Duration <= 0 {
		return fmt.Errorf(`%q is not a time such as "30s"`, text)
	}
	return nil
}

// LoadProfile reads a TOML profile.
func LoadProfile(path string) (*Profile, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("read the profile: %w", err)
	}
	profile, err := parseProfile(text, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return profile, nil
}

func parseProfile(text, defaultName string) (*Profile, error) {
	file := profileFile{Timeout: timeout{defaultTimeout}}
	if err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(&file); err != nil {
		return nil, describeTOMLError(err)
	}
	c := file.Commands
	profile := &Profile{Name: cmp.Or(file.Name, defaultName), ExcludedDNS: file.ExcludedDNS.Side, Timeout: file.Timeout.Duration, commands: map[Action][]string{
		Arm: c.Arm, Connect: c.Connect, Disconnect: c.Disconnect, Reconnect: c.Reconnect, ChangeServer: c.ChangeServer,
		Kill: c.Kill, Pause: c.Pause, Status: c.Status, Exclude: c.Exclude, Include: c.Include, LaunchExcluded: c.LaunchExcluded,
	}}
	maps.DeleteFunc(profile.commands, func(_ Action, words []string) bool { return words == nil })
	if len(profile.commands) == 0 {
		return nil, errors.New("it has no [commands]")
	}
	for _, action := range slices.Sorted(maps.Keys(profile.commands)) {
		if err := checkCommand(action, profile.commands[action]); err != nil {
			return nil, fmt.Errorf("commands.%s %w", action, err)
		}
	}
	return profile, nil
}

// describeTOMLError does not quote the line: a command can hold an account's number.
func describeTOMLError(err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("line %d: %s is not a key of a profile", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if failure, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := failure.Position()
		if key := failure.Key(); len(key) == 2 && key[0] == "commands" {
			return fmt.Errorf(`line %d: write a command as one list of strings, such as ["vpn", "connect"] (%w)`, line, err)
		}
		return fmt.Errorf("line %d: %w", line, err)
	}
	return err
}

func checkCommand(action Action, words []string) error {
	takesPID := action == Exclude || action == Include
	switch {
	case len(words) == 0 || words[0] == "":
		return errors.New("names no program")
	case slices.ContainsFunc(words, func(word string) bool { return word != pidPlaceholder && strings.Contains(word, pidPlaceholder) }):
		return errors.New(`has {pid} inside an argument: make it one of its own, as in ["sh", "-c", "echo $1", "sh", "{pid}"]`)
	case takesPID && !slices.Contains(words[1:], pidPlaceholder):
		return errors.New(`needs an argument "{pid}"`)
	case !takesPID && slices.Contains(words, pidPlaceholder):
		return errors.New("has {pid}, which only exclude and include are given")
	}
	return nil
}

package record

import "time"

// Time is written as RFC 3339 in UTC with all nine digits, so that times sort as text.
type Time struct{ time.Time }

// MarshalJSON implements [encoding/json.Marshaler].
func (t Time) MarshalJSON() ([]byte, error) {
	return t.UTC().AppendFormat(nil, `"2006-01-02T15:04:05.000000000Z"`), nil
}

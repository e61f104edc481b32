package attack

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func eventsOf(r io.Reader) (events []string, err error) {
	err = readEvents(r, func(name, data []byte) { events = append(events, string(name)+"|"+string(data)) })
	return events, err
}

var eventCases = map[string][]string{
	"data: a\n\ndata:b\n\n":                    {"|a", "|b"},
	"\uFEFFdata: a\r\n\r\n: note\r\n\r\n":      {"|a"},
	"data: a\r\rdata: b\r\r":                   {"|a", "|b"},
	"event: error\ndata: a\ndata:  b\n\n":      {"error|a\n b"},
	"event: ping\n\nid: 1\ndata\n\ndata: cut":  {"ping|", "|", "|cut"},
	"data: a\r\ndata: b\r\n\r\ndata: no end\n": {"|a\nb", "|no end"},
	"data: a\n\n{\n \"error\": 1\n}":           {"|a", "|{\n \"error\": 1\n}"},
}

func TestEvents(t *testing.T) {
	for stream, want := range eventCases {
		if got, err := eventsOf(strings.NewReader(stream)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: %q, %v; want %q", stream, got, err, want)
		}
	}
	for _, endless := range []string{"x", "data: x\n"} {
		if _, err := eventsOf(strings.NewReader(strings.Repeat(endless, maxEventSize))); !errors.Is(err, errOversize) {
			t.Errorf("endless %q: %v", endless, err)
		}
	}
}

// However a stream is split into reads, and whichever line ending it uses, its events are the same.
func FuzzEvents(f *testing.F) {
	for stream := range eventCases {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		whole, _ := eventsOf(strings.NewReader(stream))
		split, _ := eventsOf(iotest.OneByteReader(strings.NewReader(stream)))
		plain, _ := eventsOf(strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(stream)))
		if !slices.Equal(whole, split) || !slices.Equal(whole, plain) {
			t.Fatalf("whole %q, split %q, with LF %q", whole, split, plain)
		}
	})
}

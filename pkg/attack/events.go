package attack

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

const maxEventSize = 4 << 20

var errLongEvent = fmt.Errorf("%w: one event is over %d MB", errOversize, maxEventSize>>20)

// readEvents passes each server-sent event to each as soon as its blank line
// has arrived. A browser would drop an event with no data, one that the end of
// the stream cuts off, and JSON with no field name. They are passed on, since
// that is how servers report an error in the middle of a stream.
func readEvents(r io.Reader, each func(name, data []byte)) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 2<<10), maxEventSize)
	lines.Split(eventLines())
	var name, data []byte
	dispatch := func() {
		if len(name)+len(data) > 0 {
			each(name, bytes.TrimSuffix(data, []byte("\n")))
		}
		name, data = name[:0], data[:0]
	}
	for first := true; lines.Scan(); first = false {
		line := lines.Bytes()
		if first {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		if len(line) == 0 {
			dispatch()
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		if line[0] == '{' || len(data) > 0 && (line[0] == '}' || line[0] == ' ') {
			field, value = []byte("data"), line
		}
		switch string(field) {
		case "event":
			name = append(name[:0], value...)
		case "data":
			if data = append(append(data, value...), '\n'); len(data) > maxEventSize {
				return errLongEvent
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errLongEvent
	}
	if lines.Err() == nil {
		dispatch()
	}
	return lines.Err()
}

// eventLines splits at LF, CRLF or CR. It never waits to see whether an LF
// follows a CR, which would delay the event.
func eventLines() bufio.SplitFunc {
	afterCR := false
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		if afterCR && len(data) > 0 && data[0] == '\n' {
			advance = 1
		}
		rest := data[advance:]
		end := bytes.IndexByte(rest, '\n')
		if end >= 0 {
			rest = rest[:end]
		}
		if cr := bytes.IndexByte(rest, '\r'); cr >= 0 {
			end = cr
		}
		if end < 0 && atEOF && len(rest) > 0 {
			return len(data), rest, nil
		} else if end < 0 {
			return 0, nil, nil
		}
		afterCR = data[advance+end] == '\r'
		return advance + end + 1, rest[:end], nil
	}
}

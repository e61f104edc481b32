package payload

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"unicode/utf8"
)

var errNotUTF8 = errors.New("this is not UTF-8 text; save the file as UTF-8")

// eachLine visits the lines that are not blank, without the space around them.
func (s *settings) eachLine(p *part, r io.Reader, visit func(at place, line []byte) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, headSize), s.recordLimit()+len("\r\n"))
	at := place{p, 1}
	for ; lines.Scan(); at.line++ {
		if lines.Err() != nil {
			break // the line was cut short by a failed read
		}
		line := bytes.TrimSpace(lines.Bytes())
		if !utf8.Valid(line) {
			return at.errorf("%w", errNotUTF8)
		}
		if bytes.IndexByte(line, 0) >= 0 {
			return at.errorf("there is a NUL character; remove it, or if the file is UTF-16, save it as UTF-8")
		}
		if len(line) > 0 {
			if err := visit(at, line); err != nil {
				return err
			}
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return at.errorf("%w", s.tooLong())
	case err != nil:
		return at.errorf("%w", err)
	}
	return nil
}

// readLines reads each line as one text.
func (s *source) readLines(p *part, r io.Reader) error {
	s.readAs, s.piecemeal = "lines of text", true
	var text []byte
	return s.eachLine(p, r, func(at place, line []byte) error {
		text = appendString(text[:0], string(line))
		return s.sink.value(at, text)
	})
}

package payload

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/loadtest/loadtest/pkg/result"
)

var (
	requestLine = regexp.MustCompile(`^[A-Z]+ +(https?://|/)\S*\s*$`)
	headerLine  = regexp.MustCompile(`^[^\s:]+\s*:`)
)

func looksLikeVegeta(head []byte) bool {
	for line := range bytes.Lines(head) {
		line = bytes.TrimSpace(line)
		if len(line) == 0 || line[0] == '#' {
			continue
		}
		if line[0] != '{' {
			return requestLine.Match(line)
		}
		target := members(gjson.ParseBytes(line))
		foreign := slices.ContainsFunc(target, func(m member) bool {
			return !slices.Contains([]string{"method", "url", "header", "body"}, m.name)
		})
		// The head may end inside a long body, before the URL.
		cutShort := len(line) > headSize/2 && bytes.Contains(line, []byte(`"body"`))
		return !foreign && target.has("method") && (target.has("url") || cutShort) && !target.get("body").IsObject()
	}
	return false
}

// readVegeta reads the bodies of either of vegeta's target formats. Errors
// never quote a line, as it may hold a credential.
func (s *source) readVegeta(p *part, r *bufio.Reader) error {
	s.readAs = string(vegetaFormat)
	s.add(result.Note, "payload_target_ignored", "only the bodies are used: methods, URLs and headers in a file never direct the load")

	// vegeta's own reader of the HTTP format ends quietly at a long line and opens any file that it is told to.
	var waiting *place
	bodyless := func(at place) error {
		return at.errorf("the target has no body; every request is a POST, so give each target a body")
	}
	err := s.eachLine(p, r, func(at place, line []byte) error {
		switch {
		case line[0] == '{':
			var target vegeta.Target
			next := vegeta.NewJSONTargeter(io.MultiReader(bytes.NewReader(line), strings.NewReader("\n")), nil, nil)
			if next(&target) != nil {
				return at.errorf("this is not a vegeta target, which has a method, a url and a body in base64")
			}
			if len(target.Body) == 0 {
				return bodyless(at)
			}
			return s.targetBody(at, target.Body)
		case requestLine.Match(line):
			if waiting != nil {
				return bodyless(*waiting)
			}
			waiting = &at
		case line[0] == '@' && waiting != nil:
			waiting = nil
			body, err := s.readBodyFile(filepath.Dir(p.name), string(line[1:]))
			if err != nil {
				return at.errorf("%w", err)
			}
			return s.targetBody(at, body)
		case line[0] != '#' && (waiting == nil || !headerLine.Match(line)):
			return at.errorf("expected METHOD URL, then headers, then @FILE for the body")
		}
		return nil
	})
	if err == nil && waiting != nil {
		return bodyless(*waiting)
	}
	return err
}

func (s *source) targetBody(at place, body []byte) error {
	if s.isPlain() {
		return s.sink.value(at, body)
	}
	return s.checkedJSON(at, bytes.TrimSpace(body), false)
}

// readBodyFile reads what an @ line names. As in vegeta the path starts at the working folder,
// or else beside the targets. It may not leave both, so that a borrowed file cannot send private ones.
func (s *source) readBodyFile(beside, name string) ([]byte, error) {
	if _, err := s.stat(name); err != nil && !filepath.IsAbs(name) {
		name = filepath.ToSlash(filepath.Join(beside, name))
	}
	if info, err := s.stat(name); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, fmt.Errorf("the body file %s is missing, empty or not a file", excerpt(name, 200))
	}
	if s.FS == nil && !within(".", name) && !within(beside, name) {
		return nil, fmt.Errorf("the body file %s is outside both the working folder and that of the targets; copy it there", excerpt(name, 200))
	}
	file, err := s.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	body, err := io.ReadAll(io.LimitReader(file, int64(s.recordLimit())+1))
	if len(body) > s.recordLimit() {
		return nil, s.tooLong()
	}
	return body, err
}

func within(folder, name string) bool {
	paths := []string{folder, name}
	for i, p := range paths {
		absolute, err := filepath.Abs(p)
		if err != nil {
			return false
		}
		if paths[i], err = filepath.EvalSymlinks(absolute); err != nil {
			return false
		}
	}
	relative, err := filepath.Rel(paths[0], paths[1])
	return err == nil && filepath.IsLocal(relative)
}

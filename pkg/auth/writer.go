package auth

import (
	"io"
	"slices"
	"strings"
	"sync"
)

// Writer scrubs what passes through it, even a secret that is split between
// writes. It is safe for concurrent use.
type Writer struct {
	secrets *Secrets
	mu      sync.Mutex
	to      io.Writer
	held    string
}

// Writer wraps w. Only an ending that may be the start of a secret is held
// back, until the next Write or Flush; whole lines pass at once.
func (s *Secrets) Writer(w io.Writer) *Writer { return &Writer{secrets: s, to: w} }

// Write implements io.Writer.
func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held += string(p)
	if err := w.release(w.secrets.settled(w.held)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Flush writes what has been held back.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.release(len(w.held))
}

func (w *Writer) release(n int) error {
	if n == 0 {
		return nil
	}
	text := w.held[:n]
	w.held = w.held[n:]
	_, err := io.WriteString(w.to, w.secrets.Scrub(text))
	return err
}

// settled is how much of text no later write can make part of a secret.
func (s *Secrets) settled(text string) int {
	n := len(text)
	if strings.HasSuffix(text, "\n") {
		return n
	}
	s.each(func(secret string) {
		for i := max(0, len(text)-len(secret)+1); i < n; i++ {
			if strings.HasPrefix(secret, text[i:]) {
				n = i
			}
		}
	})
	for _, span := range slices.Backward(s.find(text)) {
		if span[0] < n && n < span[1] {
			n = span[0]
		}
	}
	return n
}

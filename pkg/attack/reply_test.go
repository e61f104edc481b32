package attack_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/attack"
)

func TestRepliesOfEverySizeAndFraming(t *testing.T) {
	all := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(all)
	eachProtocolAlone(t, func(t *testing.T, config attack.Config) {
		for _, size := range []int{0, 1, 20_000, attack.HeadSize, attack.HeadSize + 1, 2 * attack.HeadSize, len(all)} {
			for _, framing := range []string{"length", "chunked", "gzip"} {
				body, wire := all[:size], all[:size]
				if framing == "gzip" {
					var zipped bytes.Buffer
					z, _ := gzip.NewWriterLevel(&zipped, gzip.BestSpeed)
					_, _ = z.Write(body)
					_ = z.Close()
					wire = zipped.Bytes()
				}
				s := serve(t, func(_ int64, w http.ResponseWriter, _ *http.Request) {
					w.Header()["served-model-name"] = []string{"m"}
					switch framing {
					case "length":
						w.Header().Set("Content-Length", strconv.Itoa(size))
					case "gzip":
						w.Header().Set("Content-Encoding", "gzip")
					}
					_ = http.NewResponseController(w).Flush()
					_, _ = w.Write(wire)
				})
				config.MaxInFlight, config.Judge = 1, judgeFunc(func(r *attack.Reply) attack.Outcome {
					var tail []byte
					if size > attack.HeadSize {
						tail = body[size-attack.TailSize:]
					}
					if !bytes.Equal(r.Head, body[:min(size, attack.HeadSize)]) || !bytes.Equal(r.Tail, tail) || string(r.Header.Peek("Served-Model-Name")) != "m" {
						return attack.Outcome{Kind: attack.Failed, Cause: fmt.Sprint(framing, size)}
					}
					return attack.Outcome{}
				})
				got, stats := run(t, s.attacker(t, config, 1), attack.Load{Schedule: attack.At(make([]time.Duration, 2)), Bodies: [][]byte{body}})
				got.want(t, map[string]int{"": 2})
				if last := got.all[1]; last.BytesIn != int64(len(wire)) || last.BytesOut != int64(size) || stats.Dials != 0 {
					t.Fatalf("%s of %d: %d bytes in, %d out, %d dials", framing, size, last.BytesIn, last.BytesOut, stats.Dials)
				}
			}
		}
	})
}

// lengthJudge fails every reply with its length.
type lengthJudge struct{}

func (lengthJudge) Judge(r *attack.Reply) attack.Outcome {
	return attack.Outcome{Kind: attack.Failed, Cause: fmt.Sprint("read ", len(r.Head))}
}

func TestCompressedReplyIsInflatedWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var numbers []byte
	for len(numbers) < 30_000 {
		numbers = strconv.AppendInt(numbers, random.Int64(), 10)
	}
	bothProtocols(t, func(t *testing.T, config attack.Config) {
		s := serve(t, func(n int64, w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			if n == 4 {
				return
			}
			z := gzip.NewWriter(w)
			_, _ = z.Write(numbers[:30_000])
			_ = z.Close()
			if _ = http.NewResponseController(w).Flush(); n == 3 {
				panic(http.ErrAbortHandler)
			}
		})
		config.Judge = lengthJudge{}
		got, _ := run(t, s.attacker(t, config, 4), evenLoad(100, 40*time.Millisecond))
		got.want(t, map[string]int{"read 30000": 2, attack.CauseConnection: 1, "read 0": 1})
	})
}

func TestReplyCutShortFails(t *testing.T) {
	bothProtocols(t, func(t *testing.T, config attack.Config) {
		s := serve(t, func(n int64, w http.ResponseWriter, _ *http.Request) {
			if n%2 == 0 {
				w.Header().Set("Content-Length", "100")
			}
			_, _ = io.WriteString(w, `{"predictions":`)
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		})
		got, _ := run(t, s.attacker(t, config, 4), evenLoad(100, 40*time.Millisecond))
		got.want(t, map[string]int{attack.CauseConnection: 4})
	})
}

func TestMalformedReplyIsNotQuoted(t *testing.T) {
	s := serve(t, func(_ int64, w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nSet-Cookie: marker\r\nContent-Length: many\r\n\r\n")
	})
	got, _ := run(t, s.attacker(t, attack.Config{}, 1), evenLoad(1, time.Millisecond))
	if first := got.all[0]; first.Kind != attack.Failed || bytes.Contains(first.Detail, []byte("marker")) {
		t.Fatalf("%s: %s", first.Cause, first.Detail)
	}
}

func TestEndlessReplyEnds(t *testing.T) {
	eachProtocolAlone(t, func(t *testing.T, config attack.Config) {
		s := serve(t, func(_ int64, w http.ResponseWriter, _ *http.Request) {
			chunk := make([]byte, 1<<20)
			for range 2 * attack.MaxReplySize / len(chunk) {
				if _, err := w.Write(chunk); err != nil {
					return
				}
			}
		})
		got, _ := run(t, s.attacker(t, config, 1), evenLoad(1, time.Millisecond))
		got.want(t, map[string]int{attack.CauseOversize: 1})
	})
}

func TestReplyThatTricklesForEverTimesOut(t *testing.T) {
	bothProtocols(t, func(t *testing.T, config attack.Config) {
		s := serve(t, func(_ int64, w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				_, _ = io.WriteString(w, " ")
				_ = http.NewResponseController(w).Flush()
				time.Sleep(20 * time.Millisecond)
			}
		})
		config.Timeout = 500 * time.Millisecond
		got, _ := run(t, s.attacker(t, config, 1), evenLoad(1, time.Millisecond))
		got.want(t, map[string]int{attack.CauseTimeout: 1})
	})
}

func TestRefusalOfABodyThatIsStillBeingSent(t *testing.T) {
	eachProtocolAlone(t, func(t *testing.T, config attack.Config) {
		var seen atomic.Int64
		s := serve(t, nil, func(s *http.Server) {
			s.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				seen.Add(1)
				http.Error(w, "too large", http.StatusRequestEntityTooLarge)
			})
		})
		load := evenLoad(100, 30*time.Millisecond)
		load.Bodies = [][]byte{make([]byte, 15<<20)}
		got, _ := run(t, s.attacker(t, config, 3), load)
		got.want(t, map[string]int{"http_413": 3})
		if seen.Load() != 3 {
			t.Fatalf("the server saw %d", seen.Load())
		}
	})
}

// textJudge takes the event "text" as generated text, and wants the stream to end in "done".
type textJudge struct{ attack.StatusJudge }

type textStream struct{ last string }

func (textJudge) Follow(*attack.Reply) attack.Stream { return &textStream{} }

func (s *textStream) Event(_, data []byte) bool {
	s.last = string(data)
	return s.last == "text"
}

func (s *textStream) End() attack.Outcome {
	if s.last != "done" {
		return attack.Outcome{Kind: attack.Failed, Cause: "early"}
	}
	return attack.Outcome{}
}

func TestFirstTokenIsTheFirstText(t *testing.T) {
	bothProtocols(t, func(t *testing.T, config attack.Config) {
		s := serve(t, func(n int64, w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
			parts := []string{": hello\r\n\r\ndata: role\r\n\r\ndata: te", "xt\r\n\r\ndata: text\n\n", "data: done\n\n"}
			for _, part := range parts[:2+n%2] {
				_, _ = io.WriteString(w, part)
				_ = http.NewResponseController(w).Flush()
				time.Sleep(300 * time.Millisecond)
			}
		})
		config.Judge = textJudge{}
		got, _ := run(t, s.attacker(t, config, 4), evenLoad(100, 40*time.Millisecond))
		got.want(t, map[string]int{"": 2, "early": 2})
		for _, s := range got.all {
			if s.FirstToken-s.Sent < 300*time.Millisecond || s.FirstToken >= s.Done {
				t.Errorf("sent at %v, first token at %v, done at %v", s.Sent, s.FirstToken, s.Done)
			}
		}
	})
}

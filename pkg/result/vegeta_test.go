package result

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"
	"golang.org/x/text/encoding/unicode"

	"github.com/loadtest/loadtest/pkg/attack"
)

// asTheyEnd gives samples to a sink in the order in which an attack would. It needs virtual time.
func asTheyEnd(sink attack.Sink, samples []attack.Sample) {
	start := time.Now()
	for i, s := range slices.SortedFunc(slices.Values(samples), func(a, b attack.Sample) int { return cmp.Compare(a.Done, b.Done) }) {
		time.Sleep(time.Until(start.Add(s.Done)))
		sink.Record(i%4, &s)
	}
}

// exportMixed has a closed loop, whose indexes are in no order, and then one shard of an open loop.
func exportMixed(t *testing.T) (file []byte, samples []attack.Sample) {
	load := Steady(Measure, 200, 5*time.Second)
	closed, open := traffic(1, load), traffic(2, load)
	for i := range open {
		closed[i].Index = int64(i * 7 % 1500)
		open[i].Index = 3*open[i].Index + 1
	}
	open[10] = success(open[10].Due, 30*time.Second)
	open[10].Index = 31
	open = slices.Delete(open, 990, 992) // an interrupt leaves holes
	var out bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		export := NewRawExport(&out)
		asTheyEnd(export.Attack(noon, Load{Concurrency: 8}, Shard{}), closed)
		asTheyEnd(export.Attack(noon.Add(load.Duration), load, Shard{Index: 1, Of: 3}), open)
		check(t, export.Close())
	})
	return out.Bytes(), slices.Concat(closed, open)
}

func decodeAll(file []byte) (results []vegeta.Result) {
	for decode := vegeta.NewDecoder(bytes.NewReader(file)); ; {
		var r vegeta.Result
		if decode(&r) != nil {
			return results
		}
		results = append(results, r)
	}
}

func TestExportIsInOrderAndFailuresLookIt(t *testing.T) {
	file, samples := exportMixed(t)
	results := decodeAll(file)
	equal(t, "results", len(results), len(samples))
	for i, r := range results {
		s, name, start := samples[i], "attack-1", noon
		if i >= 1000 {
			name, start = "attack-2-shard-1", noon.Add(5*time.Second)
		}
		equal(t, "attack", r.Attack, name)
		equal(t, "seq", r.Seq, uint64(i%1000))
		equal(t, "timestamp", r.Timestamp.Sub(start), s.Due)
		equal(t, "latency", r.Latency, max(s.Done-s.Due, 1))
		equal(t, "bytes", r.BytesOut, uint64(s.BytesOut))
		equal(t, "success to vegeta report", r.Code >= 200 && r.Code < 400, s.Kind == attack.OK)
		equal(t, "success to vegeta plot", r.Error == "", s.Kind == attack.OK)
	}
}

func TestExportWritesAsItGoesAndKeepsNoServerText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		export := NewRawExport(&out)
		sink := export.Attack(noon, Load{Rate: 1}, Shard{Index: 1, Of: 2})
		for i := range int64(3) {
			sink.Record(0, &attack.Sample{Index: 2*i + 1, Status: 500, Outcome: attack.Outcome{
				Kind: attack.Failed, Cause: "http_500", Detail: []byte("SECRET"), Server: []byte("SECRET"),
			}})
		}
		time.Sleep(time.Second)
		synctest.Wait()
		equal(t, "results before Close", len(decodeAll(out.Bytes())), 3)
		check(t, export.Close())
		equal(t, "server text", strings.Contains(out.String(), "SECRET"), false)
	})
}

func TestExportHoldsABoundedNumberBehindAHungRequest(t *testing.T) {
	export := NewRawExport(io.Discard)
	check(t, export.Close()) // the test takes the writer's place
	var written int64
	var last vegeta.Result
	export.encode = func(r *vegeta.Result) error {
		if r.Seq != uint64(written) || r.Timestamp.Before(last.Timestamp) {
			t.Fatalf("%+v follows %+v", *r, last)
		}
		written, last = written+1, *r
		return nil
	}
	sink := export.Attack(noon, Load{Rate: 1000}, Shard{})
	for i := range int64(mostHeld + 1000) {
		if sink.Record(0, &attack.Sample{Index: i + 1, Due: time.Duration(i+1) * ms}); i%100_000 == 0 {
			export.write(false)
		}
	}
	export.write(false)
	equal(t, "written while the first hangs", written, 1000)
	sink.Record(0, &attack.Sample{Done: time.Hour})
	export.write(false)
	equal(t, "written once it has ended", written, mostHeld+1001)
}

func TestExportErrorsSurfaceAtClose(t *testing.T) {
	for want, n := range map[string]int{"no space": 1, "could not keep up": 2 * mostBacklog} {
		synctest.Test(t, func(t *testing.T) {
			reader, writer := io.Pipe()
			export := NewRawExport(writer)
			sink := export.Attack(noon, Load{Rate: 1}, Shard{})
			s := success(0, ms)
			for range n {
				sink.Record(0, &s)
			}
			if n == 1 {
				reader.CloseWithError(errors.New("no space"))
			} else {
				export.encode = func(*vegeta.Result) error { return nil }
			}
			refused(t, export.Close(), want)
		})
	}
}

func openBytes(t *testing.T, file []byte) (*Run, error) {
	path := filepath.Join(t.TempDir(), "results")
	check(t, os.WriteFile(path, file, 0o600))
	return Open(path)
}

func TestExportImportsAsItWasRecorded(t *testing.T) {
	file, samples := exportMixed(t)
	got, want := must(openBytes(t, file)).Steps[0], record(Steady(Measure, 1, time.Minute), samples)
	equal(t, "counts", got.Counts, want.Counts)
	equal(t, "p99", got.Latency.Percentile(99), want.Latency.Percentile(99))
	for _, cause := range want.Causes {
		equal(t, cause.Name, got.Count(cause.Name), cause.Count)
	}
}

// attackOf is 100 requests a second, of which a tenth get a 429 and the rest take 10 to 90 ms. The last ends first.
func attackOf(start time.Time, seconds int) (results []vegeta.Result) {
	for i := range 100 * seconds {
		r := vegeta.Result{
			Seq: uint64(i), Code: 200, Timestamp: start.Add(time.Duration(i) * 10 * ms), Latency: time.Duration(i%10) * 10 * ms,
			BytesOut: 9, Body: []byte("SECRET"), URL: "https://me:SECRET@model.example/score?key=SECRET",
			Headers: map[string][]string{"Set-Cookie": {"SECRET"}},
		}
		if i%10 == 0 {
			r.Code, r.Error, r.Latency = 429, "429 Too Many Requests", ms
		}
		results = append(results, r)
	}
	slices.Reverse(results)
	return results
}

var encoders = map[string]func(io.Writer) vegeta.Encoder{"gob": vegeta.NewEncoder, "json": vegeta.NewJSONEncoder, "csv": vegeta.NewCSVEncoder}

func encoded(encoding string, results []vegeta.Result) []byte {
	var out bytes.Buffer
	encode := encoders[encoding](&out)
	for i := range results {
		must(0, encode(&results[i]))
	}
	return out.Bytes()
}

func TestImportOfEachEncoding(t *testing.T) {
	files := map[string][]byte{}
	for encoding := range encoders {
		file := encoded(encoding, attackOf(noon, 3))
		if files[encoding] = file; encoding != "gob" {
			files[encoding+" with no last newline"] = bytes.TrimSpace(file)
			files[encoding+" with empty lines"] = bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n\r\n"))
			files[encoding+" from PowerShell"] = must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(file))
		}
	}
	for name, file := range files {
		t.Run(name, func(t *testing.T) {
			run := must(openBytes(t, file))
			step := run.StepsFor(Measure)[0]
			equal(t, "counts", step.Counts, Counts{Scheduled: 300, Sent: 300, OK: 270, Throttled: 30})
			equal(t, "load", step.Load, Steady(Measure, 100, 3*time.Second))
			equal(t, "elapsed", step.Elapsed, 3*time.Second)
			equal(t, "start", run.Start, noon)
			equal(t, "mean", step.Latency.Mean(), 50*ms)
			equal(t, "second second", step.Timeline[1].Counts.Throttled, 10)
			equal(t, "send lag is unknown", step.SendLag.IsZero(), true)
			equal(t, "target", run.Target, Target{Kind: PlainURL, Name: "https://model.example/score", URL: "https://model.example/score", Route: Direct})
			equal(t, "whole, with one finding", !run.Partial && len(run.Findings) == 1 && hasFinding(run, "imported"), true)
			sameStep(t, must(Open(save(t, run))).Steps[0], step)
		})
	}
}

func TestImportOfAKilledAttackIsPartial(t *testing.T) {
	for encoding := range encoders {
		file := encoded(encoding, attackOf(noon, 1))
		for _, cut := range []int{3, 30, 70} {
			run, err := openBytes(t, file[:len(file)-cut])
			check(t, err)
			equal(t, encoding+" partial", run.Partial, true)
			equal(t, encoding+" requests", run.Steps[0].Counts.Sent, 99)
		}
	}
}

func TestImportNamesFailuresAndKeepsNoSecret(t *testing.T) {
	for cause, r := range map[string]vegeta.Result{
		"http_302":              {Code: 302},
		CauseUnauthorized:       {Code: 403, Error: "403 SECRET"},
		attack.CauseConnect:     {Error: `Post "http://a?SECRET": dial tcp: connection refused`},
		attack.CauseTimeout:     {Error: `Post "http://a?SECRET": context deadline exceeded`},
		attack.CauseDescriptors: {Error: `Post "http://a?SECRET": dial tcp: socket: too many open files`},
		attack.CauseConnection:  {Code: 200, Error: "unexpected EOF"},
	} {
		r.Timestamp = noon
		step := must(openBytes(t, encoded("gob", []vegeta.Result{r}))).Steps[0]
		equal(t, cause, step.Count(cause), 1)
		equal(t, "sent and failed or unsent", step.Counts.OK+step.Counts.Throttled, 0)
		equal(t, "secret kept", bytes.Contains(must(step.MarshalBinary()), []byte("SECRET")), false)
	}
}

func TestImportOfSeveralAttacks(t *testing.T) {
	after := func(d time.Duration) (*Run, error) {
		return openBytes(t, encoded("csv", slices.Concat(attackOf(noon, 5), attackOf(noon.Add(d), 5))))
	}
	equal(t, "rate of two at once", must(after(0)).Steps[0].Rate > 200 && must(after(0)).Steps[0].Rate < 201, true)
	equal(t, "finding on two in a row", hasFinding(must(after(5*time.Second)), "imported_attacks"), true)
	_, err := after(time.Minute)
	refused(t, err, "different times")
	_, err = after(10_000 * time.Hour)
	refused(t, err, "more than 7 days")
}

func TestImportOfSeveralURLsSaysSo(t *testing.T) {
	results := attackOf(noon, 1)
	equal(t, "finding on one", hasFinding(must(openBytes(t, encoded("gob", results))), "imported_targets"), false)
	results[1].URL = "https://other.example/invocations"
	equal(t, "finding on two", hasFinding(must(openBytes(t, encoded("gob", results))), "imported_targets"), true)
}

func TestImportRefusesOtherFiles(t *testing.T) {
	good := string(encoded("csv", attackOf(noon, 1)))
	for file, want := range map[string]string{
		"":                              "no results",
		`{"format":1,"verdict":"pass"}`: "result 1: it has no latency",
		`{"latency":5,"code":200}`:      "timestamp",
		"\x89PNG\r\n":                   "name a run's folder",
		good + "1,2\n" + good:           "result 101",
		strings.Replace(good, ",200,", ",200,-", 1): "its latency is -90ms",
	} {
		_, err := openBytes(t, []byte(file))
		refused(t, err, want)
	}
}

func FuzzImport(f *testing.F) {
	for encoding := range encoders {
		f.Add(encoded(encoding, attackOf(noon, 1)[98:]))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if run, err := importResults(bytes.NewReader(file), int64(len(file))); err == nil {
			check(t, run.check())
		}
	})
}

func BenchmarkRawExport(b *testing.B) {
	export := NewRawExport(io.Discard)
	check(b, export.Close())
	sink, s := export.Attack(noon, Load{Rate: 1}, Shard{}), success(0, ms)
	for ; b.Loop(); s.Index++ {
		if sink.Record(0, &s); s.Index%3000 == 0 {
			export.write(false)
		}
	}
}

func BenchmarkImport(b *testing.B) {
	for encoding := range encoders {
		b.Run(encoding+" of 100,000", func(b *testing.B) {
			file := encoded(encoding, attackOf(noon, 1000))
			for b.Loop() {
				must(importResults(bytes.NewReader(file), int64(len(file))))
			}
		})
	}
}

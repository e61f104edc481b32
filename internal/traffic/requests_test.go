package traffic

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/loadtest/loadtest/pkg/result"
)

func TestRequestsAreCountedAsFinelyAsTheirTimesAndSpanAllow(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct{ tick, span, want time.Duration }{
		{time.Microsecond, time.Minute, ms},
		{10 * ms, time.Minute, 10 * ms},
		{250 * ms, time.Minute, 10 * ms},
		{100 * ms, time.Minute, 100 * ms},
		{time.Second, time.Hour, time.Second},
		{time.Minute, time.Hour, time.Minute},
		{ms, 3 * time.Hour, 10 * ms},
		{ms, 2 * day, 100 * ms},
		{ms, 10 * day, time.Second},
		{ms, 100 * day, 10 * time.Second},
	} {
		random := rand.New(rand.NewPCG(1, uint64(c.span)))
		want, text := make([]float32, c.span/c.want+1), []byte("time\n")
		add := func(at time.Duration) {
			want[at/c.want]++
			text = append(monday.Add(at).AppendFormat(text, time.RFC3339Nano), '\n')
		}
		// The span grows at both ends, so the bins are widened while they hold counts.
		for i := range 1000 {
			add((c.span/2 + time.Duration((random.Float64()-0.5)*float64(c.span)*float64(i)/1000)).Truncate(c.tick))
		}
		add(c.span)
		add(0)
		got, _ := mustRead(t, string(text), "")
		if wantCounts(t, got, c.want, want...); !got.Exact || !got.Start.Equal(monday) {
			t.Errorf("%+v starts at %v, and exact is %v", c, got.Start, got.Exact)
		}
	}
}

func TestLogsInEveryForm(t *testing.T) {
	type row struct {
		Date    string    `parquet:"request_date"`
		Time    time.Time `parquet:"request_time,timestamp(microsecond)"`
		Request string    `parquet:"request"`
	}
	var columnar, packed bytes.Buffer
	var rows []row
	for _, ms := range []int{3, 0, 3} {
		rows = append(rows, row{"2026-06-01", monday.Add(time.Duration(ms) * time.Millisecond), `{"a":"private"}`})
	}
	if err := parquet.Write(&columnar, rows); err != nil {
		t.Fatal(err)
	}
	const legacy = "date,timestamp_ms,status_code,request\n" +
		"2026-06-01,1780272000003,200,\"{\"\"a\"\":\n\"\"private\"\"}\"\n" +
		"2026-06-01,1780272000000,200,\n2026-06-01,1780272000003,429,null\n"
	zipper := gzip.NewWriter(&packed)
	_, _ = io.WriteString(zipper, legacy)
	zipper.Close()
	for name, text := range map[string]string{
		"legacy": legacy, "gzip": packed.String(), "Parquet": columnar.String(),
		"JSON Lines": `{"event_time":"2026-06-01T00:00:00.003Z"}` + "\n" +
			`{"request":{"a":"private"},"event_time":1780272000000}` +
			"\n" + `{"event_time":"2026-06-01T02:00:00.003+02:00","sampling_fraction":1}`,
		"other numbers": "TIMESTAMP,ContextTokens,score\n1780272000.003,10,1\n1780272000.000,20,2\n1780272000.003,30,3",
	} {
		t.Run(name, func(t *testing.T) {
			got, findings := mustRead(t, text, "")
			wantCounts(t, got, time.Millisecond, 1, 0, 0, 2)
			if strings.Contains(fmt.Sprint(got, findings), "private") || hasFinding(findings, "traffic_coarse") {
				t.Errorf("it says %v %v", got, findings)
			}
		})
	}
}

func TestFolderOfPartsWithColumnsInAnyOrder(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"part-0.csv": "time,count\n1780272000,1\n1780272060,2", "part-1.csv": "count,time\n3,1780272120",
		"_SUCCESS": "",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, _, err := Read(dir, nil, "")
	if err != nil || got.Source != filepath.Base(dir) {
		t.Fatal(got, err)
	}
	wantCounts(t, got, time.Minute, 1, 2, 3)
}

// Steady traffic of 1,000 QPS, logged at 1%, must not read as volleys of 100 requests.
func TestSampledLogKeepsItsRateAndGainsNoBursts(t *testing.T) {
	random, text := rand.New(rand.NewPCG(2, 2)), []byte("timestamp_ms,sampling_fraction\n")
	for at := 0.0; at < 3600e3; at += random.ExpFloat64() * 100 {
		text = fmt.Appendf(text, "%d,0.01\n", monday.UnixMilli()+int64(at))
	}
	got, findings := mustRead(t, string(text), "")
	mean, peak := got.Requests()/got.Span().Seconds(), float64(slices.Max(got.Counts))/got.Interval.Seconds()
	if math.Abs(mean-1000) > 20 || peak > 1400 || got.Exact || !hasFinding(findings, "traffic_sampled") {
		t.Errorf("the mean is %v and the peak %v, every %v: %v", mean, peak, got.Interval, findings)
	}
}

func TestHolesAndDoubledHoursInALogAreReported(t *testing.T) {
	log := func(start time.Time, perHour ...int) string {
		text := []byte("request_time,request_id\n")
		for hour, n := range perHour {
			for i := range n {
				at := start.Add(time.Duration(hour)*time.Hour + time.Duration(i)*time.Hour/time.Duration(n))
				text = append(at.AppendFormat(text, time.DateTime), ",a\n"...)
			}
		}
		return string(text)
	}
	for _, c := range []struct {
		text        string
		hole, twice bool
	}{
		{log(monday, 500, 500, 500, 500), false, false},
		{log(monday, 500, 0, 500, 500), true, false},
		{log(monday, 500, 1000, 500, 500), false, false},
		{log(time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC), 500, 1000, 500, 500), false, true},
		{log(time.Date(2026, 3, 8, 0, 0, 0, 0, time.UTC), 500, 500, 0, 500, 500), false, false},
	} {
		_, findings := mustRead(t, c.text, "")
		if hasFinding(findings, "traffic_gaps") != c.hole || hasFinding(findings, "traffic_clock_change") != c.twice {
			t.Errorf("%.60q gave %v", c.text, findings)
		}
	}
}

func TestFromTimes(t *testing.T) {
	got, err := FromTimes("trace", monday, []time.Duration{0, 2100 * time.Microsecond, 2900 * time.Microsecond})
	if err != nil || !got.Exact || !got.Start.Equal(monday) {
		t.Fatal(got, err)
	}
	wantCounts(t, got, time.Millisecond, 1, 0, 2)
}

// stream reads rows that are made as they are read, and reports the memory that the process has taken.
func stream(b *testing.B, header string, rows int, row func(line []byte, i int) []byte) *result.Traffic {
	r, w := io.Pipe()
	go func() {
		out := bufio.NewWriterSize(w, 64<<10)
		_, _ = out.WriteString(header)
		for i := range rows {
			_, _ = out.Write(row(out.AvailableBuffer(), i))
		}
		w.CloseWithError(out.Flush())
	}()
	got, _, err := Read("-", r, "")
	if err != nil {
		b.Fatal(err)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys>>20), "MB-of-memory")
	return got
}

func BenchmarkMonthByTheSecond(b *testing.B) {
	const seconds = int(31 * day / time.Second)
	for b.Loop() {
		got := stream(b, "time,qps\n", seconds, func(line []byte, i int) []byte {
			line = monday.Add(time.Duration(i)*time.Second).AppendFormat(line, time.RFC3339)
			return append(strconv.AppendInt(append(line, ','), int64(i%1000), 10), '\n')
		})
		if len(got.Counts) != seconds {
			b.Fatal(len(got.Counts))
		}
	}
}

// BenchmarkRequestRows reads b.N rows in no order, over the span that takes the most bins: -benchtime 100000000x.
func BenchmarkRequestRows(b *testing.B) {
	random, rows := rand.New(rand.NewPCG(3, 3)), b.N+1
	got := stream(b, "timestamp_ms,status_code\n", rows, func(line []byte, _ int) []byte {
		return append(strconv.AppendInt(line, monday.UnixMilli()+random.Int64N((97*day).Milliseconds()), 10),
			",200\n"...)
	})
	if got.Requests() != float64(rows) {
		b.Fatal(got.Requests())
	}
}
